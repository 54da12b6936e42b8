// A context: the chosen device, those that it may fall back on, and tensors in its memory.
#pragma once

#include <chrono>

#include "loader/device.hpp"

namespace tenon::core {

class Context {
 public:
  Context(std::shared_ptr<const Runtime> runtime, const Offer& chosen);

  const Runtime& runtime() const { return *runtime_; }
  /// Device 0 is the chosen one. The others follow in the order of automatic choice, but the CPU
  /// last and no software device; each is opened when it is first needed.
  size_t device_count() const { return offers_.size(); }
  const Device& device(size_t number = 0);
  const Offer& chosen() const { return *offers_[0]; }

  void start_timer();
  double stop_timer();

 private:
  std::shared_ptr<const Runtime> runtime_;
  std::vector<const Offer*> offers_;
  std::map<size_t, Device> devices_;
  Event started_;
  std::optional<std::chrono::steady_clock::time_point> started_on_host_;
};

/// Dense, on device 0 of its context.
struct Tensor {
  std::shared_ptr<Context> context;
  Region region;
  TenonType type = TENON_TYPE_NONE;
  std::vector<int64_t> shape;

  uint64_t bytes() const;
  bool overlaps(const Tensor& other) const;
  /// "f32[2, 3]"
  std::string describe() const;
};

}  // namespace tenon::core
