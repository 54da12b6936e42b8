// Device memory, and the pinned host memory through which transfers pass.
#pragma once

#include "driver/allocator.hpp"

namespace tenon::cuda {

class DeviceBuffer : public Buffer {
 public:
  DeviceBuffer(Context& context, uint64_t bytes);
  /// Over the caller's memory.
  DeviceBuffer(Context& context, void* address);
  ~DeviceBuffer() override;

  int64_t address() const { return static_cast<int64_t>(address_); }
  void* native() const override;

 private:
  Context& context_;
  CUdeviceptr address_ = 0;
  bool owned_;
  mutable std::atomic<bool> exported_ = false;
};

/// 0 for a region with no buffer.
int64_t address_of(const Region& region);

/// The transfers of one stream. The caller has made the context current.
class Transfers {
 public:
  Transfers(Context& context, CUstream stream) : context_(context), stream_(stream) {}

  void write(int64_t target, std::span<const std::byte> source);
  void read(std::span<std::byte> target, int64_t source);

 private:
  class Slot {
   public:
    Slot(Context& context, size_t bytes);
    ~Slot();

    /// Waits until the stream is done with it.
    std::byte* acquire();
    void release(CUstream stream);

   private:
    Context& context_;
    Owned<CUevent, &Driver::destroy_event> free_;
    size_t bytes_;
    void* memory_ = nullptr;
  };

  /// Large transfers take turns between two slots, which are made at first need.
  Slot& next_slot();

  Context& context_;
  CUstream stream_;
  std::vector<std::byte> small_write_;
  std::optional<Slot> small_read_;
  std::array<std::optional<Slot>, 2> slots_;
  size_t turn_ = 0;
};

}  // namespace tenon::cuda
