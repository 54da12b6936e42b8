// The left side of a one-row matmul, which each CTA makes for itself in shared memory: the MAP
// before it, the norm, and the rounding to Factor. A warp does a *block* of 256 values at a time.
// Each block of f16 has a scale of its own, and an RMS norm's factor is left to the epilogue, so
// the warps meet only once.
//
// Generated: read_run, apply_affine, prefetch_affine, and write_run for kStoresLeft.

constexpr int kBlock = 256;

struct LeftRow {
  float* squares;        // of each warp
  float* scales;         // of each block
  float* totals;         // of each 16 rounded values, over 2^24: for weights with integer codes
  unsigned char* zeros;  // a block of f16, for those too
  unsigned char* values;

  TN_INLINE LeftRow at(const Arguments& a, unsigned char* place) {
    float* scales = (float*)(place + 2 * kBlock) + 32;
    const int blocks = divide_up(a.depth, 8 * kBlock) * 8;
    return {scales - 32, scales, scales + blocks, place, (unsigned char*)(scales + blocks * 17)};
  }

  template <class Term>
  TN_INLINE float mean(const Arguments& a, Term term) {
    float total = 0;
    for (int k = threadIdx.x * WIDTH; k < a.depth; k += kThreads * WIDTH) {
      float run[WIDTH];
      read_run(a, 0, k, false, run);
#pragma unroll
      for (const float value : run) {
        total += term(value);
      }
    }
    return sum_over<kThreads>(total) / a.depth;
  }

  /// Has a barrier after the last write to shared memory.
  template <class Factor, class Weights>
  __device__ __forceinline__ void make(const Arguments& a, int row) const {
    constexpr int kRuns = kBlock / 32 / WIDTH;
    const int lane = threadIdx.x % 32;
    const auto column = [&](int block, int run) {
      return block * kBlock + (run * 32 + lane) * WIDTH;
    };
    if (threadIdx.x < kBlock / 2) {
      ((unsigned*)zeros)[threadIdx.x] = 0;
    }
    float offset = 0;
    float factor = 1;
    if constexpr (ROW_OP == OP_LAYER_NORM) {
      offset = mean(a, [](float x) { return x; });
      factor = rsqrtf(mean(a, [&](float x) { return (x - offset) * (x - offset); }) + a.epsilon);
    }

    float own_squares = 0;
#pragma unroll 1
    for (int first = threadIdx.x / 32; first * kBlock < a.depth; first += kBlocksAtOnce * kWarps) {
      float x[kBlocksAtOnce][kRuns][WIDTH] = {};
#pragma unroll
      for (int i = 0; i < kBlocksAtOnce * kRuns; ++i) {
        // Loads past the end read column 0 and are dropped, so that none waits behind a branch.
        const int k = column(first + i / kRuns * kWarps, i % kRuns);
        const bool inside = k < a.depth;
        float (&run)[WIDTH] = x[i / kRuns][i % kRuns];
        read_run(a, row, inside ? k : 0, inside && blockIdx.x == 0, run);
#pragma unroll
        for (float& value : run) {
          own_squares += inside ? value * value : 0;
          value = (value - offset) * factor;
        }
        apply_affine(a, inside ? k : 0, run);
#pragma unroll
        for (float& value : run) {
          value = inside ? value : 0;
        }
      }
#pragma unroll
      for (int i = 0; i < kBlocksAtOnce; ++i) {
        const int block = first + i * kWarps;
        if (block * kBlock < a.depth) {
          const float up = kSame<Factor, F16> ? scale_block(block, x[i]) : 1;
#pragma unroll
          for (int run = 0; run < kRuns; ++run) {
            keep<Factor, Weights>(column(block, run), x[i][run], up);
          }
        }
      }
    }
    if constexpr (ROW_OP == OP_RMS_NORM) {
      own_squares = sum_over<32>(own_squares);
      if (lane == 0) {
        squares[threadIdx.x / 32] = own_squares;
      }
    }
    __syncthreads();
    if (kStoresLeft && blockIdx.x == 0) {
      store(a, offset, factor * pending_factor(a));
    }
  }

  /// What every sum is yet to be multiplied by.
  __device__ __forceinline__ float pending_factor(const Arguments& a) const {
    if constexpr (ROW_OP == OP_RMS_NORM) {
      float total = 0;
#pragma unroll
      for (int warp = 0; warp < kWarps; ++warp) {
        total += squares[warp];
      }
      return rsqrtf(total / a.depth + a.epsilon);
    }
    return 1;
  }

 private:
  /// For a norm whose result is also an operand.
  TN_INLINE void store(const Arguments& a, float offset, float factor) {
#pragma unroll 1
    for (int k = threadIdx.x * WIDTH; k < a.depth; k += kThreads * WIDTH) {
      float run[WIDTH];
      read_run(a, 0, k, false, run);
#pragma unroll
      for (float& value : run) {
        value = (value - offset) * factor;
      }
      apply_affine(a, k, run);
      write_run(a, 0, k, run);
    }
  }

  template <class Factor, class Weights>
  __device__ __forceinline__ void keep(int column, const float (&run)[WIDTH], float up) const {
    Run<typename Factor::Stored, WIDTH> rounded;
    float total = 0;
#pragma unroll
    for (int i = 0; i < WIDTH; ++i) {
      float raised = 1;
      if constexpr (Weights::kIntegerCodes) {
        raised = Weights::Lane::kRaisesOddPairs && i / 2 % 2 == 1 ? 16 : 1;
      }
      rounded.at[i] = Factor::narrow(run[i] * (up / raised));
      total += Factor::widen(rounded.at[i]) * (raised * 0x1p-24f);
    }
    ((decltype(rounded)*)values)[column / WIDTH] = rounded;
    if constexpr (Weights::kIntegerCodes) {
      static_assert(WIDTH == 4 || !Weights::kIntegerCodes);
      total = sum_over<4>(total);
      if (column % 16 == 0) {
        totals[column / 16] = total;
      }
    }
  }

  template <int kRuns>
  __device__ __forceinline__ float scale_block(int block, const float (&x)[kRuns][WIDTH]) const {
    float peak = 0;
#pragma unroll
    for (int i = 0; i < kRuns * WIDTH; ++i) {
      peak = fmaxf(peak, fabsf(x[i / WIDTH][i % WIDTH]));
    }
#if TN_TIER >= 80
    const Scaling scaling =
        Scaling::of(tn_from_bits(__reduce_max_sync(kAllLanes, tn_to_bits(peak))));
#else
    const Scaling scaling = Scaling::of(maximum_over<32>(peak));
#endif
    if (threadIdx.x % 32 == 0) {
      scales[block] = scaling.down;
    }
    return scaling.up;
  }
};
