#include "plan/tier.hpp"

#include "tenon/sdk/error.hpp"

namespace tenon::hip {

Tier Tier::of(std::string_view architecture) {
  if (architecture.starts_with("gfx90a")) {
    return {Dot::Signed, Matrices::Mfma, false};
  }
  if (architecture.starts_with("gfx942")) {
    return {Dot::Signed, Matrices::Mfma, true};
  }
  if (architecture.starts_with("gfx110") || architecture.starts_with("gfx115")) {
    return {Dot::MixedSigns, Matrices::Wmma, true};
  }
  if (architecture.starts_with("gfx103")) {
    return {Dot::Signed, Matrices::None, true};
  }
  return {.nvidia = architecture.starts_with("compute_")};
}

Tier Tier::limited_to(std::string_view highest) const {
  sdk::require(highest == "plain" || highest == "dot" || highest == "matrix",
               "the setting tier is \"", highest, "\": use plain, dot or matrix");
  return highest == "plain" ? Tier{.nvidia = nvidia}
         : highest == "dot" ? Tier{dot, Matrices::None, multiplies_f16, nvidia}
                            : *this;
}

std::string_view Tier::name() const {
  return matrices != Matrices::None ? "matrix" : dot != Dot::None ? "dot" : "plain";
}

}  // namespace tenon::hip
