// All that the openings of one device share.
#pragma once

#include "driver/memory.hpp"
#include "driver/pipelines.hpp"

namespace tenon::vulkan {

struct Gpu {
  Gpu(const Api& api, const Hardware& hardware, const Compiler& compiler, const Host& host)
      : context(api, hardware), allocator(context), pipelines(context, compiler, host) {}
  ~Gpu() { context.drain(); }

  std::shared_ptr<Memory> allocate(Purpose purpose, uint64_t bytes) {
    context.require_alive();
    context.collect();
    return std::make_shared<Memory>(allocator, purpose, bytes);
  }

  Context context;
  Allocator allocator;
  Pipelines pipelines;
};

}  // namespace tenon::vulkan
