// The text of one kernel, and the arguments that it takes.
//
// Sizes and strides are arguments, so requests that differ only in those share a compiled kernel.
// Kernel code reads each as a member of `a`, whether it is passed or compiled in.
#pragma once

#include <set>

#include "plan/plan.hpp"

namespace tenon::cuda {

/// The text of a file in kernels/.
std::string_view kernel_file(std::string_view name);

class Source {
 public:
  /// The kernel's entry point is `name`, in the file `name`.cu.
  Source(Plan& owner, std::string name, int threads);

  /// Adds a kernel file that needs nothing generated.
  void include(std::string_view file);
  void constant(std::string_view name, int64_t value);
  void flag(std::string_view name, bool value);
  void alias(std::string_view name, std::string_view type);
  void macro(std::string_view name, std::string_view replacement);

  // Each of these adds an argument once, and returns how kernel code reads it.
  std::string argument(const std::string& name, LaunchInteger value,
                       std::string_view type = "long long");
  std::string integer(const std::string& name, LaunchInteger value) {
    return argument(name, std::move(value), "int");
  }
  std::string real(const std::string& name, double value);
  std::string compiled_in(const std::string& name, int64_t value);
  std::string map(const std::string& name, TensorMap description);

  /// Adds code that may read the arguments.
  void append(std::string_view code) { code_ += code; }
  /// Adds `TN_INLINE result name(const Arguments& a, parameters) { body }`.
  void function(std::string_view result, std::string_view name, std::string_view parameters,
                std::string_view body);
  /// True the first time for each name.
  bool first_use(const std::string& name) { return names_.insert(name).second; }

  /// Appends the kernel's own file, and adds it to the plan.
  Dispatch& finish(LaunchInteger ctas, int64_t shared_bytes = 0);

  Plan& plan;

 private:
  Dispatch dispatch_;
  std::set<std::string> names_;
  std::string constants_;
  std::string includes_;
  std::string maps_;
  std::string members_;
  std::string code_;
};

std::string function_text(std::string_view result, std::string_view name,
                          std::string_view parameters, std::string_view body);

/// The name of an element type in kernels/types.cu, and of its compute type.
std::string_view type_tag(TenonType type);
std::string_view compute_name(TenonType type);

}  // namespace tenon::cuda
