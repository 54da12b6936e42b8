// An opening of the processor: it turns requests into operations, and lays out weights.
#pragma once

#include "queue.hpp"

namespace tenon::cpu {

class Device : public sdk::Device {
 public:
  Device(const Tier& tier, std::shared_ptr<ThreadPool> pool, uint64_t memory_bytes)
      : pool_(std::move(pool)), machine_{tier, *pool_}, memory_bytes_(memory_bytes) {}

  std::shared_ptr<sdk::Buffer> allocate(uint64_t bytes) override;
  std::shared_ptr<sdk::Queue> create_queue() override;
  std::vector<sdk::Candidate> propose(const sdk::Request& request) override;
  std::shared_ptr<sdk::Kernel> prepare(const sdk::Request& request, const sdk::Candidate& candidate,
                                       const sdk::Schedule& schedule) override;

  sdk::Extensions extensions() const override;
  std::shared_ptr<sdk::Buffer> wrap_memory(void* address, uint64_t bytes) override;
  double temperature() override;
  std::shared_ptr<sdk::Replay> record(std::vector<sdk::Launch> launches) override;
  sdk::Layout choose_layout(std::span<const sdk::Use> uses) override;

 private:
  std::shared_ptr<ThreadPool> pool_;
  Machine machine_;
  uint64_t memory_bytes_;
  Health health_;
};

}  // namespace tenon::cpu
