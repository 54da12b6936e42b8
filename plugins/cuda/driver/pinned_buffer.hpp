// The buffers of the pinning extension.
#pragma once

#include <algorithm>

#include "driver/context.hpp"

namespace tenon::cuda {

class PinnedBuffer : public Buffer {
 public:
  PinnedBuffer(Context& context, uint64_t bytes) : context_(context) {
    const Current current(context);
    context.check(context.driver.allocate_pinned(&memory_, std::max<uint64_t>(bytes, 1)),
                  "pinning host memory");
  }
  /// The driver waits for the GPU, and so for the copies.
  ~PinnedBuffer() override {
    context_.clean_up([this] { context_.driver.free_pinned(memory_); });
  }

  void* native() const override { return memory_; }

 private:
  Context& context_;
  void* memory_ = nullptr;
};

}  // namespace tenon::cuda
