// What the OpenCL kernels are made for. Nothing in this folder needs a driver.
#pragma once

#include "tenon/sdk/gpu/source.hpp"

namespace tenon::opencl {

// NOLINTBEGIN(google-build-using-namespace): the plugin is written in these terms
using namespace sdk;
using namespace sdk::gpu;
// NOLINTEND(google-build-using-namespace)

enum class SubGroups : uint8_t { None, Khr, Intel, Ptx };
enum class Dot : uint8_t { None, Khr, Ptx, Gcn, Rdna3, Emulated };
enum class Matrices : uint8_t { None, Ptx, Emulated };

/// The instructions that kernels may use beyond OpenCL C 1.2.
struct Tier {
  SubGroups sub_groups = SubGroups::None;
  int sub_group_size = 1;
  bool requires_width = false;   // kernels have to ask for it
  bool sub_group_votes = false;  // which programs need
  Dot dot = Dot::None;
  Matrices matrices = Matrices::None;
  bool half = false;
  bool exact_division = false;
  bool device_scope = false;

  bool needs_later_language() const {
    return sub_groups == SubGroups::Khr || dot == Dot::Khr || device_scope;
  }
};

class OpenClTarget final : public Target {
 public:
  /// The features of `limits` are set from the tier.
  OpenClTarget(const TenonDeviceInfo& limits, Tier instructions);

  void begin(Source& source) const override;
  Strategies matmul_strategies(const Plan& plan, const Product& product) const override;
  Strategies attention_strategies(const Plan& plan, const Attention& attention) const override;
  Strategies indexed_matmul_strategies(const Plan& plan,
                                       const IndexedProduct& product) const override;
  void check_arguments(const Dispatch& dispatch) const override;

  /// The work-groups that keep the device busy.
  uint32_t enough_work_groups() const { return std::max(2 * device.compute_units, 16U); }

  Tier tier;
  size_t most_parameter_bytes = SIZE_MAX;
};

// A dispatch as an OpenCL kernel. Its parameters are a buffer for each address, and then one
// struct, which holds each address's offset in its buffer and then the numbers.

std::string entry_name(const Dispatch& dispatch);
std::string whole_source(const Dispatch& dispatch);
size_t struct_bytes(const Dispatch& dispatch);
/// Of all the kernel's parameters.
size_t parameter_bytes(const Dispatch& dispatch);

}  // namespace tenon::opencl
