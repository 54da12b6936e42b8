// How a dispatch becomes a CUDA kernel: its whole source, and its parameter.
#pragma once

#include "plan/target.hpp"

namespace tenon::cuda {

/// Rows in device memory, which TMA moves in boxes. Those of 1 or 2 bytes an element are 128 bytes
/// wide, and swizzled. Those of 8 bytes an element stay as they are.
struct TensorMap {
  static constexpr size_t kBytes = 128;
  static constexpr size_t kMostAxes = 4;

  struct Axis {
    LaunchInteger size;
    LaunchInteger stride_bytes;  // unused for the first axis, which is dense
    uint32_t box = 1;
  };

  Place place;
  int element_bytes = 2;
  std::vector<Axis> axes;
};

/// What a launch has beside its Dispatch.
struct LaunchDetails {
  std::map<std::string, TensorMap> maps;
  /// The share of a multiprocessor's memory that is not L1 cache. Only kernels that agree on it can
  /// overlap there.
  std::optional<int> carveout_percent;

  static LaunchDetails& of(Source& source) {
    auto* details = std::any_cast<LaunchDetails>(&source.details());
    return details != nullptr ? *details : source.details().emplace<LaunchDetails>();
  }

  static const LaunchDetails& of(const Dispatch& dispatch) {
    static const LaunchDetails none;
    const auto* details = std::any_cast<LaunchDetails>(&dispatch.details);
    return details != nullptr ? *details : none;
  }
};

/// A kernel has one parameter. It holds the tensor maps, the addresses and then the numbers.
constexpr size_t kMostParameterBytes = 4096;

/// Adds a tensor map to the arguments, and returns how kernel code reads it.
inline std::string add_map(Source& source, const std::string& name, TensorMap map) {
  source.define("TN_ARGUMENTS_IN_PLACE", 1);
  LaunchDetails::of(source).maps.emplace(name, std::move(map));
  return "a." + name;
}

/// Its entry point has the dispatch's name.
inline std::string whole_source(const Dispatch& dispatch) {
  std::string source = text(prelude(Dialect::Cuda), "#define TN_ENTRY ", dispatch.name, "\n");
  for (const auto& [name, value] : dispatch.constants) {
    source += text("constexpr int ", name, " = ", value, ";\n");
  }
  source += dispatch.head + "struct Arguments {\n";
  for (const auto& [name, map] : LaunchDetails::of(dispatch).maps) {
    source += text("TensorMap ", name, ";\n");
  }
  return text(source, dispatch.argument_members(), "};\n", dispatch.body);
}

}  // namespace tenon::cuda
