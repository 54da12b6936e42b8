// A matmul of many rows on `mma.sync`. A CTA computes kTileRows rows of kWarpgroups jobs, and a
// warp all those rows for one strip of each side. The left side's next step and the weights' next
// chunk are copied to shared memory while the present ones are multiplied.

extern __shared__ __align__(16) unsigned char shared[];

constexpr int kLeftPitch = 64 * 2 + 16;  // puts neighbouring rows in other banks
constexpr int kLeftBytes = kTileRows * kLeftPitch;

TN_INLINE void copy_left(const Arguments& a, const RowRange& rows, int step) {
  const int k = step * 64 + threadIdx.x % 8 * 8;
#pragma unroll
  for (int first = 0; first < kTileRows; first += kThreads / 8) {
    const int row = first + threadIdx.x / 8;
    const bool wanted = k < a.depth && rows.first + row < rows.end;
    copy_async(shared + step % 2 * kLeftBytes + row * kLeftPitch + threadIdx.x % 8 * 16,
               a.left + (wanted ? (rows.first + row) * a.left_pitch + k * 2ll : 0), wanted);
  }
}

template <class Projection>
TN_INLINE void multiply(const Arguments& a, const Tile& tile) {
  using Weights = typename Projection::Weights;
  const int lane = threadIdx.x % 32;
  const int place = threadIdx.x % kWarpgroupSize / 32 * 8;
  const int job = tile.column_tile * kWarpgroups + threadIdx.x / kWarpgroupSize;
  const auto chunk = [&](int number, int side) {
    Chunk located{side, tile.batch, first_column<Projection>(job, side) + place, number};
    Weights::locate(a, located);
    return located;
  };
  const auto slot = [&](int number, int side) {
    return shared + 2 * kLeftBytes +
           (threadIdx.x / 32 * 4 + number % 2 * 2 + side) * Weights::kSlotBytes;
  };
  const auto copy_chunk = [&](int number) {
    Weights::copy(a, chunk(number, 0), lane, slot(number, 0));
    Weights::copy(a, chunk(number, 1), lane, slot(number, 1));
  };

  const int steps = divide_up(a.depth, 64);
  float sums[kTileRows / 2] = {};
  copy_left(a, tile.rows, 0);
  copy_chunk(0);
#pragma unroll 1
  for (int step = 0; step < steps; ++step) {
    const int number = step / Weights::kSteps;
    commit_copies();
    await_copies<0>();
    __syncthreads();
    if (step + 1 < steps) {
      copy_left(a, tile.rows, step + 1);
      if ((step + 1) % Weights::kSteps == 0) {
        copy_chunk(number + 1);
      }
    }
    unsigned pairs[2][8];
#pragma unroll
    for (int side = 0; side < 2; ++side) {
      Weights::halves(a, chunk(number, side), slot(number, side), step % Weights::kSteps, lane,
                      pairs[side]);
    }
    const unsigned char* left = shared + step % 2 * kLeftBytes + lane % 4 * 32;
#pragma unroll
    for (int group = 0; group < kTileRows / 8; ++group) {
      const auto x = *(const Run<unsigned, 8>*)(left + (group * 8 + lane / 4) * kLeftPitch);
#pragma unroll
      for (int slice = 0; slice < 4; ++slice) {
        unsigned fragment[4];
        fragment_of(pairs, slice, fragment);
        multiply_add<typename Projection::Factor>(sums + 4 * group, fragment, x.at[2 * slice],
                                                  x.at[2 * slice + 1]);
      }
    }
  }
  __syncthreads();
  drain_fragments<Projection>(a, (Slice*)shared + threadIdx.x / kWarpgroupSize * 2, job, tile.rows,
                              sums, place, kSpan);
}

template <int kNumber = 0>
TN_INLINE void multiply_share(const Arguments& a, Tile tile) {
  if constexpr (kNumber + 1 < kProjections) {
    if (const int shares = Projection<kNumber>::shares(a); tile.column_tile >= shares) {
      tile.column_tile -= shares;
      return multiply_share<kNumber + 1>(a, tile);
    }
  }
  multiply<Projection<kNumber>>(a, tile);
}

TN_KERNEL(matmul_many, kThreads) {
  begin_kernel();
  if (!kExperts || blockIdx.x < Tile::count(a, kTileRows)) {
    multiply_share(a, Tile::number(a, blockIdx.x, kTileRows));
  }
}
