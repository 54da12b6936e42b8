// Chooses the instruction set that kernels use.
#if defined(__x86_64__)
#include <sys/syscall.h>
#include <unistd.h>
#endif

#include <array>

#include "kernels/tier.hpp"
#include "processors.hpp"
#include "tenon/sdk/error.hpp"

namespace tenon::cpu {
namespace {

struct Choice {
  Tier tier;
  bool (*supported)();
};

/// The products of one tier, and the other kernels of `base`.
#define TENON_KERNELS(products, base)                                                      \
  base::kElementKernels, base::kRowKernels, base::kWindowKernels, products::kFloatKernels, \
      products::kByteKernels, products::kShortKernels

#if defined(__x86_64__)
// The builtin also checks that the operating system saves the wide registers.
bool has_avx2() {
  return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
         __builtin_cpu_supports("f16c") && __builtin_cpu_supports("bmi") &&
         __builtin_cpu_supports("bmi2");
}

bool has_avx512() {
  return has_avx2() && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512cd") &&
         __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512dq") &&
         __builtin_cpu_supports("avx512bw");
}

bool has_avx_vnni() { return has_avx2() && __builtin_cpu_supports("avxvnni"); }
bool has_avx512_vnni() { return has_avx512() && __builtin_cpu_supports("avx512vnni"); }

/// Linux lends the tile registers only to a process that asks for them.
bool has_amx() {
  constexpr int kRequestPermission = 0x1023;  // ARCH_REQ_XCOMP_PERM
  constexpr int kTileData = 18;               // XFEATURE_XTILEDATA
  return has_avx512_vnni() && __builtin_cpu_supports("amx-bf16") &&
         syscall(SYS_arch_prctl, kRequestPermission, kTileData) == 0;
}
#endif

/// From the slowest to the fastest.
constexpr std::array kTiers{
    Choice{{"baseline", TENON_KERNELS(baseline, baseline)}, [] { return true; }},
#if defined(__x86_64__)
    Choice{{"avx2", TENON_KERNELS(avx2, avx2)}, has_avx2},
    Choice{{"avx_vnni", TENON_KERNELS(avx_vnni, avx2)}, has_avx_vnni},
    Choice{{"avx512", TENON_KERNELS(avx512, avx512)}, has_avx512},
    Choice{{"avx512_vnni", TENON_KERNELS(avx512_vnni, avx512)}, has_avx512_vnni},
    Choice{{"amx", TENON_KERNELS(avx512_vnni, avx512), &amx::kMatrixKernels}, has_amx},
#endif
};

}  // namespace

Tier choose_tier(const std::optional<std::string>& cap) {
  const Tier* best = &kTiers[0].tier;
  std::string names;
  for (const Choice& choice : kTiers) {
    best = choice.supported() ? &choice.tier : best;
    if (cap == choice.tier.name) {
      return *best;
    }
    names += sdk::text(names.empty() ? "" : ", ", choice.tier.name);
  }
  sdk::require(!cap, "the setting tier is \"", cap.value_or(""), "\": use one of ", names);
  return *best;
}

}  // namespace tenon::cpu
