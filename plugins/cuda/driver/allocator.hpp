// A GPU's memory, and pinned memory for it. CUDA's plain calls to free either one wait for the
// whole GPU, and stop every other thread's launches meanwhile.
#pragma once

#include <map>

#include "driver/stream.hpp"

namespace tenon::cuda {

/// Thread-safe; the caller has made the context current. Device memory comes from a pool of the
/// plugin's own, to which it returns in the order of the queues' work. The pool keeps no reserve.
class Allocator {
 public:
  Allocator(Context& context, CUdevice device);
  ~Allocator();

  CUdeviceptr allocate(uint64_t bytes);
  /// Waits for nothing. Memory that is `exported` may be in use on streams that the plugin does not
  /// know, so it is held until `reclaim`. So is all memory of a GPU without pools.
  void release(CUdeviceptr address, uint64_t bytes, bool exported) noexcept;
  /// Waits until released memory is free, if there is more than `most_kept` of it. Only memory that
  /// is held makes this a wait for the whole GPU.
  void reclaim(uint64_t most_kept = kMostKeptBytes) noexcept;
  /// With the memory that has been released.
  uint64_t free_bytes();

  void* allocate_pinned(size_t bytes);
  /// It is kept for the next queue. No work may be using it.
  void release_pinned(void* memory, size_t bytes) noexcept;

 private:
  static constexpr uint64_t kMostKeptBytes = uint64_t{256} << 20;

  CUresult try_allocating(CUdeviceptr& address, uint64_t bytes) const;
  void free_held() noexcept;
  void wait_for_the_gpu() const noexcept;

  Context& context_;
  const Driver& driver_;
  const bool unified_;
  OwnStream allocating_;                             // it has no other work to wait for
  Owned<CUmemoryPool, &Driver::destroy_pool> pool_;  // null on a GPU without pools

  std::mutex reclaiming_;       // so that a thread that lacks memory waits for what another frees
  std::mutex mutex_;            // for the rest
  uint64_t pending_bytes_ = 0;  // on their way back to the pool, behind the queues' work
  uint64_t held_bytes_ = 0;
  std::vector<CUdeviceptr> held_;
  std::multimap<size_t, void*> spare_pinned_;
};

class DeviceBuffer : public Buffer {
 public:
  DeviceBuffer(Context& context, uint64_t bytes);
  /// Over the caller's memory.
  DeviceBuffer(Context& context, void* address);
  ~DeviceBuffer() override;

  int64_t address() const { return static_cast<int64_t>(address_); }

  void* native() const override {
    exported_ = true;
    return reinterpret_cast<void*>(address_);
  }

 private:
  Context& context_;
  CUdeviceptr address_ = 0;
  bool owned_;
  mutable std::atomic<bool> exported_ = false;
};

/// 0 for a region with no buffer.
int64_t address_of(const Region& region);

}  // namespace tenon::cuda
