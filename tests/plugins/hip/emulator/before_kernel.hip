// What hipRTC and AMD's compiler give a kernel, for the host's compiler. A unit is a fiber, which
// yields to the emulator at a barrier and at an instruction of its plane.
#include "machine.hpp"

extern "C" tenon::emulator::Machine tenon_emulated;

#define __global__
#define __device__
#define __forceinline__
#define always_inline
#define __shared__ static __attribute__((section("lds")))
#define threadIdx tenon_emulated.unit
#define blockIdx tenon_emulated.cube
#define __syncthreads tenon_emulated.barrier

extern "C" {
float floorf(float), ceilf(float), rintf(float), fabsf(float), sqrtf(float), expf(float),
    logf(float), sinf(float), cosf(float), tanhf(float), erff(float), powf(float, float),
    fmodf(float, float), fmaxf(float, float), fmaf(float, float, float), ldexpf(float, int);
}
inline float rsqrtf(float x) { return 1.0f / sqrtf(x); }
#define exp expf
#define rint rintf

// One unit runs at a time, so all memory is in order.
#define __builtin_amdgcn_fence(order, scope)
#define __hip_atomic_fetch_add(place, value, order, scope) __atomic_fetch_add(place, value, order)
#define __hip_atomic_exchange(place, value, order, scope) __atomic_exchange_n(place, value, order)
#define __hip_atomic_fetch_max(place, value, order, scope) \
  __atomic_exchange_n(place, *(place) > (value) ? *(place) : (value), order)

template <class A, class B, class C>
C emulate(tenon::emulator::Instruction instruction, A a, B b, C c) {
  tenon::emulator::Registers registers;
  registers.instruction = instruction;
  __builtin_memcpy(registers.a, &a, sizeof(a));
  __builtin_memcpy(registers.b, &b, sizeof(b));
  __builtin_memcpy(registers.c, &c, sizeof(c));
  tenon_emulated.execute(registers);
  __builtin_memcpy(&c, registers.c, sizeof(c));
  return c;
}
#define EMULATE(name, a, b, c) emulate(tenon::emulator::Instruction::name, a, b, c)

#define __builtin_amdgcn_workitem_id_x() threadIdx.x
#define __builtin_amdgcn_s_barrier __syncthreads
#define __builtin_amdgcn_wave_barrier() EMULATE(Meet, 0, 0, 0)
#define __builtin_amdgcn_ballot_w64(vote) EMULATE(Ballot, int(vote), 0, 0ull)
#define __builtin_amdgcn_ds_bpermute(byte, word) EMULATE(Permute, int(word), int(byte), 0)
#define __builtin_amdgcn_mov_dpp(word, control, ...) EMULATE(DataParallelMove, word, control, 0)

#define __builtin_amdgcn_mfma_f32_16x16x4f32(a, b, c, ...) EMULATE(MfmaF32, a, b, c)
#define __builtin_amdgcn_mfma_f32_16x16x16f16(a, b, c, ...) EMULATE(MfmaF16, a, b, c)
#define __builtin_amdgcn_mfma_f32_16x16x16bf16_1k(a, b, c, ...) EMULATE(MfmaBf16, a, b, c)
#define __builtin_amdgcn_mfma_i32_16x16x16i8(a, b, c, ...) EMULATE(MfmaI8By16, a, b, c)
#define __builtin_amdgcn_mfma_i32_16x16x32_i8(a, b, c, ...) EMULATE(MfmaI8By32, a, b, c)
// RDNA 4's have other names, and the emulator knows their layout by its architecture.
#ifdef __GFX12__
#define __builtin_amdgcn_wmma_f32_16x16x16_f16_w32_gfx12(a, b, c) EMULATE(WmmaF16, a, b, c)
#define __builtin_amdgcn_wmma_f32_16x16x16_bf16_w32_gfx12(a, b, c) EMULATE(WmmaBf16, a, b, c)
#define __builtin_amdgcn_wmma_i32_16x16x16_iu8_w32_gfx12 emulate_signed_wmma
#else
#define __builtin_amdgcn_wmma_i32_16x16x16_iu8_w32 emulate_signed_wmma
#define __builtin_amdgcn_wmma_f32_16x16x16_f16_w32(a, b, c) EMULATE(WmmaF16, a, b, c)
#define __builtin_amdgcn_wmma_f32_16x16x16_bf16_w32(a, b, c) EMULATE(WmmaBf16, a, b, c)
#endif

template <class Bytes, class Sums>
Sums emulate_signed_wmma(bool a_signed, Bytes a, bool b_signed, Bytes b, Sums c, bool clamps) {
  if (!a_signed || !b_signed || clamps) {
    __builtin_trap();
  }
  return EMULATE(WmmaI8, a, b, c);
}

inline int __builtin_amdgcn_sudot4(bool a_signed, int a, bool b_signed, int b, int sum, bool) {
  for (int shift = 0; shift < 32; shift += 8) {
    sum += (a_signed ? (signed char)(a >> shift) : a >> shift & 255) *
           (b_signed ? (signed char)(b >> shift) : b >> shift & 255);
  }
  return sum;
}
#define __builtin_amdgcn_sdot4(a, b, ...) __builtin_amdgcn_sudot4(true, a, true, b, __VA_ARGS__)

template <class Halves>
float __builtin_amdgcn_fdot2(Halves a, Halves b, float sum, bool) {
  return (float)a[0] * (float)b[0] + (float)a[1] * (float)b[1] + sum;
}
