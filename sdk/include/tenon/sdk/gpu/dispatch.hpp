// A request as kernels of a GPU API: their source, their arguments and their grids. Nothing in this
// folder needs a driver.
#pragma once

#include <any>
#include <functional>

#include "tenon/sdk/backend.hpp"

namespace tenon::sdk::gpu {

/// An integer that is computed at launch, from the symbols' values.
using LaunchInteger = std::function<int64_t(SymbolValues)>;

LaunchInteger launch_constant(int64_t value);
LaunchInteger launch_dim(Dim dim);
/// The product of the sizes.
LaunchInteger launch_count(std::span<const Dim> sizes);
LaunchInteger plus(LaunchInteger first, LaunchInteger second);
LaunchInteger times(LaunchInteger first, LaunchInteger second);
LaunchInteger at_most(LaunchInteger count, int64_t most);
LaunchInteger divided_up(LaunchInteger count, int64_t step);

enum class Part : uint8_t { Data, Scales, TensorScale, Scratch, Persistent };

/// Device memory that is known once a kernel is bound.
struct Place {
  Part part = Part::Data;
  int32_t operand = kNone;  // unless it is workspace
  int64_t offset = 0;       // bytes

  Region find(std::span<const Tensor> operands, const Region& scratch,
              const Region& persistent) const;
};

/// An argument of the type `tn_address`.
struct Address {
  std::string name;
  Place place;
  bool read = false;
  bool written = false;
};

/// Any other argument.
struct Number {
  enum Type : uint8_t { Long, Int, Real };  // a Real's value gives the bits of an f32

  std::string name;
  Type type = Int;
  LaunchInteger value;

  size_t bytes() const { return type == Long ? 8 : 4; }
  /// As kernel code names it.
  std::string_view type_name() const {
    return type == Long ? "tn_long" : type == Int ? "int" : "float";
  }
};

/// One kernel. Its source is the dialect's prelude and then, in this order: a definition of each
/// constant, `head`, a declaration of the arguments as members of `a`, and `body`. The plugin
/// writes the first and the third in its API's way. Outside GLSL, `a` has the type `Arguments`.
struct Dispatch {
  std::string name;  // of its kernel file
  /// Whole numbers that no preprocessor condition reads. UNITS, the size of a cube, is the first.
  std::vector<std::pair<std::string, int64_t>> constants;
  std::string head;
  std::string body;
  std::vector<Address> addresses;
  std::vector<Number> numbers;  // the Long ones first, so that they need no padding

  LaunchInteger cubes;  // it is not launched where this gives 0
  int64_t units = 1;
  int64_t shared_bytes = 0;
  /// What only the plugin's API has, such as CUDA's tensor maps. The SDK never reads it.
  std::any details;

  /// A `#define` line for each constant.
  std::string constant_macros() const;
  /// A member's declaration for each address, and then for each number.
  std::string argument_members() const;
  size_t number_bytes() const;
  /// With 8 for each address.
  size_t argument_bytes() const { return addresses.size() * sizeof(int64_t) + number_bytes(); }
  /// Writes the numbers one after another.
  void write_numbers(SymbolValues symbols, std::byte* target) const;
};

/// Dispatches that run in order, each seeing what the earlier ones wrote.
struct Work {
  std::vector<Dispatch> dispatches;
  int64_t scratch_bytes = 0;
  int64_t persistent_bytes = 0;

  /// Of the last launch among those with the most shared memory, which does the most work.
  Estimate estimate(SymbolValues symbols) const;
};

/// A kernel that runs some work.
struct WorkKernel : Kernel {
  explicit WorkKernel(Work planned) : work(std::move(planned)) {
    dispatch_count = work.dispatches.size();
    scratch_bytes = work.scratch_bytes;
    persistent_bytes = work.persistent_bytes;
  }

  Work work;
};

}  // namespace tenon::sdk::gpu
