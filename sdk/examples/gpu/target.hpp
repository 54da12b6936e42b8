// What the SDK's planner needs to turn requests into kernels of OpenCL C. It calls no driver.
#pragma once

#include "tenon/sdk/gpu/product.hpp"

namespace example {

using namespace tenon::sdk;

constexpr gpu::KernelFile kKernelFiles[]{
#include "kernel_files.inc"
};

struct Target : gpu::Target {
  Target() { kernel_files = kKernelFiles; }

  void begin(gpu::Source& source) const override { source.include("base"); }

  gpu::Strategies matmul_strategies(const gpu::Plan& /*plan*/,
                                    const gpu::Product& product) const override {
    const auto add = [this, product](gpu::Plan& plan, const Schedule& /*schedule*/) {
      constexpr int kRun = 4;  // terms that are loaded together
      const int32_t left = product.stage_left(plan);
      const int64_t jobs = cube_size(64);
      gpu::Source source(plan, "matmul", jobs);
      source.define("RUN", kRun);
      const gpu::LaunchInteger tiles = gpu::define_jobs(source, product, jobs);
      gpu::define_left(source, product, left, "load_left", kRun);
      gpu::define_weights(source, product, "load_weights", kRun);
      source.finish(product.cubes(tiles, 1));
    };
    return {{{"plain"}, add}};
  }
};

/// A kernel's parameters are a buffer and an offset for each address, and then its numbers.
inline std::string source_of(const gpu::Dispatch& dispatch) {
  std::string parameters;
  std::string arguments;
  for (const gpu::Address& each : dispatch.addresses) {
    parameters += text(", tn_address buffer_", each.name, ", long offset_", each.name);
    arguments += text("buffer_", each.name, " + offset_", each.name, ", ");
  }
  for (const gpu::Number& each : dispatch.numbers) {
    parameters += text(", ", each.type_name(), " number_", each.name);
    arguments += text("number_", each.name, ", ");
  }
  return text(prelude(Dialect::OpenCl), dispatch.constant_macros(), dispatch.head,
              "typedef struct {\n", dispatch.argument_members(), "} Arguments;\n",
              "#define PARAMETERS", parameters.substr(1), "\n#define ARGUMENTS {", arguments, "}\n",
              dispatch.body);
}

}  // namespace example
