#include "tiers.hpp"

#include <array>

#include "tenon/sdk/error.hpp"

namespace tenon::cpu {
namespace {

/// An entry of kTiers needs the instructions of those before it, and those of `supported`.
struct Choice {
  Tier tier;
  bool (*supported)();
};

/// A tier with products of its own, and the other kernels of `base`.
#define TENON_TIER_ON(name, base) \
  Tier { #name, base::kElementKernels, base::kRowKernels, name::kFloatKernels, name::kByteKernels }

#if defined(__x86_64__)
// The builtin also checks that the operating system saves the wide registers.
bool has_avx2() {
  return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
         __builtin_cpu_supports("f16c") && __builtin_cpu_supports("bmi") &&
         __builtin_cpu_supports("bmi2");
}

bool has_avx512() {
  return __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512cd") &&
         __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512dq") &&
         __builtin_cpu_supports("avx512bw");
}

bool has_vnni() { return __builtin_cpu_supports("avx512vnni"); }
#endif

constexpr std::array kTiers{
    Choice{TENON_TIER_ON(baseline, baseline), [] { return true; }},
#if defined(__x86_64__)
    Choice{TENON_TIER_ON(avx2, avx2), has_avx2},
    Choice{TENON_TIER_ON(avx512, avx512), has_avx512},
    Choice{TENON_TIER_ON(avx512_vnni, avx512), has_vnni},
#endif
};

}  // namespace

Tier choose_tier(const std::optional<std::string>& cap) {
  const Tier* best = &kTiers[0].tier;
  bool supported = true;
  std::string names;
  for (const Choice& choice : kTiers) {
    supported = supported && choice.supported();
    best = supported ? &choice.tier : best;
    if (cap == choice.tier.name) {
      return *best;
    }
    names += sdk::text(names.empty() ? "" : ", ", choice.tier.name);
  }
  sdk::require(!cap, "the setting tier is \"", cap.value_or(""), "\": use one of ", names);
  return *best;
}

}  // namespace tenon::cpu
