// What the HIP kernels are made for. Nothing in this folder needs a runtime or HIP's headers.
#pragma once

#include "tenon/sdk/gpu/source.hpp"

namespace tenon::hip {

// NOLINTBEGIN(google-build-using-namespace): the plugin is written in these terms
using namespace sdk;
using namespace sdk::gpu;
// NOLINTEND(google-build-using-namespace)

/// The workgroups in a row of a grid. AMD counts a row's threads in 32 bits.
constexpr int64_t kGridWidth = 1 << 21;
constexpr int64_t kGridHeight = 65535;
/// Of the matmul and attention kernels.
constexpr int64_t kWorkgroupSize = 256;

/// The instruction for four products of bytes.
enum class Dot : uint8_t { None, Signed, MixedSigns };
enum class Matrices : uint8_t { None, Mfma, Wmma };

/// What a GPU's architecture gives kernels.
struct Tier {
  Dot dot = Dot::None;
  Matrices matrices = Matrices::None;
  /// Its packed products of f16 keep subnormals. CDNA 2 takes them as zero.
  bool multiplies_f16 = false;
  /// Its matrix instructions take 16 terms of bf16.
  bool multiplies_bf16 = false;
  bool nvidia = false;

  /// For a name such as "gfx942:sramecc+:xnack-". One that is not known gets the plain tier.
  static Tier of(std::string_view architecture) {
    // By the start of the name.
    constexpr std::pair<std::string_view, Tier> kTiers[]{
        {"gfx906", {Dot::Signed, Matrices::None, true, false}},      // Vega 20
        {"gfx908", {Dot::Signed, Matrices::Mfma, true, false}},      // CDNA 1
        {"gfx90a", {Dot::Signed, Matrices::Mfma, false, true}},      // CDNA 2
        {"gfx942", {Dot::Signed, Matrices::Mfma, true, true}},       // CDNA 3
        {"gfx950", {Dot::Signed, Matrices::Mfma, true, true}},       // CDNA 4
        {"gfx1011", {Dot::Signed, Matrices::None, true, false}},     // RDNA 1, Navi 12
        {"gfx1012", {Dot::Signed, Matrices::None, true, false}},     // RDNA 1, Navi 14
        {"gfx103", {Dot::Signed, Matrices::None, true, false}},      // RDNA 2
        {"gfx110", {Dot::MixedSigns, Matrices::Wmma, true, true}},   // RDNA 3
        {"gfx115", {Dot::MixedSigns, Matrices::Wmma, true, true}},   // RDNA 3.5
        {"gfx120", {Dot::MixedSigns, Matrices::Wmma, true, true}}};  // RDNA 4
    for (const auto& [start, tier] : kTiers) {
      if (architecture.starts_with(start)) {
        return tier;
      }
    }
    return {.nvidia = architecture.starts_with("compute_")};
  }

  /// Without what lies above the tier that `highest` names. Rejects any other text.
  Tier limited_to(std::string_view highest) const {
    require(highest == "plain" || highest == "dot" || highest == "matrix", "the setting tier is \"",
            highest, "\": use plain, dot or matrix");
    return highest == "plain" ? Tier{.nvidia = nvidia}
           : highest == "dot" ? Tier{dot, Matrices::None, multiplies_f16, false, nvidia}
                              : *this;
  }

  /// "plain", "dot" or "matrix".
  std::string_view name() const {
    return matrices != Matrices::None ? "matrix" : dot != Dot::None ? "dot" : "plain";
  }
};

/// As kernels/factors.hip has them.
enum class Factor : uint8_t { F32, F16, BF16, I8, Codes };

class HipTarget final : public Target {
 public:
  /// `hardware` has the device's limits. Its features are set from the tier.
  HipTarget(const TenonDeviceInfo& hardware, Tier instructions);

  void begin(Source& source) const override;
  Strategies matmul_strategies(const Plan& plan, const Product& product) const override;
  Strategies attention_strategies(const Plan& plan, const Attention& attention) const override;
  Strategies indexed_matmul_strategies(const Plan& plan,
                                       const IndexedProduct& product) const override;
  void check_arguments(const Dispatch& dispatch) const override;

  int64_t wave_size() const { return device.max_plane_width; }
  /// A kernel's name for a candidate, such as "matmul_mfma_bf16".
  std::string candidate_id(std::string_view op, Factor factor) const;
  /// Adds the fastest fragments for such factors.
  void append_fragments(Source& source, Factor factor) const;

  Tier tier;

 private:
  std::string_view fragment_file(Factor factor) const;
};

void define_factor(Source& source, Factor factor);

// A dispatch as a HIP kernel. Its one parameter is a struct: the number of workgroups, the
// addresses and then the numbers.

/// The most that HIP passes to a kernel on both of its platforms.
constexpr size_t kMostArgumentBytes = 4096;

std::string entry_name(const Dispatch& dispatch);
std::string whole_source(const Dispatch& dispatch, const Target& target);

/// The struct for one launch.
struct Arguments {
  Arguments(const Dispatch& dispatch, std::span<std::byte* const> addresses, SymbolValues symbols)
      : workgroups(dispatch.cubes(symbols)) {
    require(workgroups <= kGridWidth * kGridHeight, dispatch.name, " would need ", workgroups,
            " workgroups, which no grid holds");
    dispatch.write_numbers(symbols, std::ranges::copy(std::as_bytes(addresses), rest.data()).out);
  }

  int64_t workgroups;
  std::array<std::byte, kMostArgumentBytes - sizeof(int64_t)> rest;
};

}  // namespace tenon::hip
