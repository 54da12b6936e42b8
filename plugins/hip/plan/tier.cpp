#include "plan/tier.hpp"

#include "tenon/sdk/error.hpp"

namespace tenon::hip {

Tier Tier::of(std::string_view architecture) {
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

Tier Tier::limited_to(std::string_view highest) const {
  sdk::require(highest == "plain" || highest == "dot" || highest == "matrix",
               "the setting tier is \"", highest, "\": use plain, dot or matrix");
  return highest == "plain" ? Tier{.nvidia = nvidia}
         : highest == "dot" ? Tier{dot, Matrices::None, multiplies_f16, false, nvidia}
                            : *this;
}

std::string_view Tier::name() const {
  return matrices != Matrices::None ? "matrix" : dot != Dot::None ? "dot" : "plain";
}

}  // namespace tenon::hip
