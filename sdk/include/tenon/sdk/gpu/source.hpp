// The text of one kernel in the making, and the arguments that it takes.
//
// A kernel file says how units share the work. It reaches operands through generated functions,
// which hide types, strides, schemes and fused expressions. Sizes and strides are arguments, so
// requests that differ only in those share a compiled kernel.
//
// Generated code is valid in every dialect. It uses the prelude, these, which Source defines:
//
//   tn_uint, tn_long       32 bits unsigned, and 64 bits signed
//   tn_index               int if that holds every count and offset of the request, or else tn_long
//   TN_INOUT               marks an array parameter that a function writes
//   TN_UNROLL              stands before a loop
//   TN_PARAMETERS          opens a generated function's parameters, and TN_ARGUMENTS a call of one:
//                          `const Arguments a,` and `a,`. In GLSL both are empty, as `a` is global.
//                          Target::begin may define another TN_PARAMETERS
//   tn_decode_T(bits)      the value of an element of type T (f32, f16, i8, bool...), and
//   tn_encode_T(value)     its bits
//
// and these, which Target::begin adds:
//
//   tn_address             of a byte of device memory. Adding a tn_long to it gives another
//   tn_words2, tn_words4   vectors of tn_uint, with the members x, y, z and w
//   tn_load_bits8, tn_load_bits16, tn_load_bits32 (as tn_uint), tn_load_long, tn_load_words2,
//   tn_load_words4         of (address), which is aligned to the size
//   tn_store_...           the same six, of (address, value)
#pragma once

#include <set>

#include "tenon/sdk/gpu/plan.hpp"

namespace tenon::sdk::gpu {

enum class Touch : uint8_t { Read, Write, Both };

class Source {
 public:
  /// For the kernel in the file `name`, with cubes of so many units.
  Source(Plan& owner, std::string name, int64_t units);

  const std::string& name() const { return dispatch_.name; }
  const Value& value(int32_t index) const { return request.values[index]; }

  /// A macro. Like all names here, it keeps what it is given first.
  void define(const std::string& name, std::string_view replacement);
  void define(const std::string& name, int64_t value) { define(name, text(value)); }
  /// One of Dispatch::constants.
  void constant(const std::string& name, int64_t value);
  void flag(const std::string& name, bool holds) { constant(name, holds ? 1 : 0); }
  /// Adds a kernel file before the arguments are declared, or after all code so far. Its
  /// `#include "name"` lines bring in other kernel files, with or without an extension. No file is
  /// added twice.
  void include(std::string_view file) { dispatch_.head += expand(file); }
  void append_file(std::string_view file) { append(expand(file)); }

  // Each of these adds an argument, and returns how kernel code reads it.
  std::string address(const std::string& name, Place place, Touch touch);
  /// A tn_index.
  std::string index(const std::string& name, LaunchInteger value) {
    return number(name, wide_ ? Number::Long : Number::Int, std::move(value));
  }
  std::string integer(const std::string& name, LaunchInteger value) {
    return number(name, Number::Int, std::move(value));
  }
  std::string wide(const std::string& name, LaunchInteger value) {
    return number(name, Number::Long, std::move(value));
  }
  std::string real(const std::string& name, double value) {
    return number(name, Number::Real, launch_constant(Scalar::of(static_cast<float>(value)).bits));
  }

  /// Adds code before the arguments are declared.
  void append_head(std::string_view code) { dispatch_.head += code; }
  /// Adds code that may read the arguments.
  void append(std::string_view code) { dispatch_.body += code; }
  /// Adds `result name(TN_PARAMETERS parameters) { body }`. There is at least one parameter.
  void function(std::string_view result, std::string_view name, std::string_view parameters,
                std::string_view body);
  /// True the first time for each name.
  bool first_use(const std::string& name) { return names_.insert(name).second; }

  /// Appends the kernel's own file, and adds the dispatch to the plan. Declines if a cube would be
  /// larger than the device allows.
  Dispatch& finish(LaunchInteger cubes, int64_t shared_bytes = 0);

  std::any& details() { return dispatch_.details; }

  Plan& plan;
  /// The plan's symbols and values, which a planner may reshape for this kernel alone.
  Request request;

 private:
  std::string expand(std::string_view file);
  std::string number(const std::string& name, Number::Type type, LaunchInteger value);

  Dispatch dispatch_;
  std::set<std::string> names_;
  std::string macros_;
  bool wide_ = false;
};

}  // namespace tenon::sdk::gpu
