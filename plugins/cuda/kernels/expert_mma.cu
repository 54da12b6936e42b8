// INDEXED_MATMUL of sorted rows on `mma.sync`, in bf16, which has the range of f32. The
// weights are the product's left side, so an expert's rows cost in groups of 8, not 16.
//
// A warp has 8 jobs. In each step, lane 4g + t decodes piece t of both sides of job g in its
// registers, and fetches those of the next step. The tile's rows pass through shared memory.
//
// Generated: left_address, the start of a row of bf16.

constexpr int kStepBytes = 4 * PARTS * 16 * 2;  // of a row
constexpr int kPitch = kStepBytes + 16;         // puts neighbouring rows in other banks
constexpr int kGroups = TILE_ROWS / 8;
constexpr int kRowThreads = kStepBytes / 16;
constexpr int kCopies = (TILE_ROWS * kRowThreads + kThreads - 1) / kThreads;

extern __shared__ __align__(16) unsigned char shared[];

TN_INLINE int copied_place(int copy) { return (copy * kThreads + threadIdx.x) / kRowThreads; }

/// The places up to the end of the last group, and the values past the depth, become zeros.
TN_INLINE void copy_left(const Arguments& a, const ExpertTile& tile,
                         const long long (&sources)[kCopies], int step) {
  const int byte = threadIdx.x % kRowThreads * 16;
  const bool inside = step * kStepBytes + byte < 2 * a.depth;
#pragma unroll
  for (int copy = 0; copy < kCopies; ++copy) {
    const int place = copied_place(copy);
    if ((place & ~7) < tile.rows) {
      copy_async(shared + (step % 2 * TILE_ROWS + place) * kPitch + byte,
                 sources[copy] + (inside ? step * kStepBytes + byte : 0),
                 inside && place < tile.rows);
    }
  }
  commit_copies();
}

/// A piece past the last repeats that, and meets zeros.
TN_INLINE int piece_of(const Arguments& a, int step) {
  return min(step * 4 + (int)threadIdx.x % 4, a.pieces - 1);
}

TN_INLINE void multiply_part(const Arguments& a, const ExpertTile& tile, int job,
                             const PieceWords (&got)[2], int step, int part,
                             float (&sums)[kGroups][4]) {
  unsigned pairs[2][8];
#pragma unroll
  for (int side = 0; side < 2; ++side) {
    float levels[16];
    const Affine affine =
        unpack_levels(a, tile.expert, job, side, got[side], piece_of(a, step), part, levels);
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      pairs[side][i] = pair_of<BF16>(affine.scale * levels[2 * i] + affine.minimum,
                                     affine.scale * levels[2 * i + 1] + affine.minimum);
    }
  }
  // A product sums over the depth in any order, so a lane's 16 neighbours serve as its four slices.
  const int lane = threadIdx.x % 32;
  const unsigned char* left =
      shared + (step % 2 * TILE_ROWS + lane / 4) * kPitch + run_of(lane % 4, part) * 32;
#pragma unroll
  for (int group = 0; group < kGroups; ++group) {
    if (group * 8 < tile.rows) {
      const auto x = *(const Run<unsigned, 8>*)(left + group * 8 * kPitch);
#pragma unroll
      for (int i = 0; i < 8; i += 2) {
        const unsigned fragment[4] = {pairs[0][i], pairs[1][i], pairs[0][i + 1], pairs[1][i + 1]};
        multiply_add<BF16>(sums[group], fragment, x.at[i], x.at[i + 1]);
      }
    }
  }
}

TN_INLINE void multiply(const Arguments& a, const ExpertTile& tile, int job,
                        float (&sums)[kGroups][4]) {
  PieceWords next[2];
  const auto fetch = [&](int step) {
    next[0] = fetch_piece(a, tile.expert, job, 0, piece_of(a, step));
    next[1] = fetch_piece(a, tile.expert, job, 1, piece_of(a, step));
  };
  fetch(0);
  long long sources[kCopies];
#pragma unroll
  for (int copy = 0; copy < kCopies; ++copy) {
    sources[copy] = left_address(a, row_at(a, tile, min(copied_place(copy), tile.rows - 1)));
  }
  copy_left(a, tile, sources, 0);

  const int steps = divide_up(a.pieces, 4);
#pragma unroll 1
  for (int step = 0; step < steps; ++step) {
    const PieceWords got[2] = {next[0], next[1]};
    fetch(step + 1);
    await_copies<0>();
    __syncthreads();
    if (step + 1 < steps) {
      copy_left(a, tile, sources, step + 1);
    }
#pragma unroll
    for (int part = 0; part < PARTS; ++part) {
      multiply_part(a, tile, job, got, step, part, sums);
    }
  }
}

TN_KERNEL(expert_mma, kThreads) {
  begin_kernel();
  const ExpertTile tile = tile_of(a, blockIdx.x);
  const int job = tile.job_tile * (kThreads / 4) + threadIdx.x / 4;
  float sums[kGroups][4] = {};
  if (tile.rows > 0 && tile.expert < a.experts && a.pieces > 0) {
    multiply(a, tile, job, sums);
  }
#pragma unroll
  for (int i = 0; i < 2 * kGroups; ++i) {
    const int place = i / 2 * 8 + threadIdx.x % 4 * 2 + i % 2;
    if (place < tile.rows) {
      finish_job(a, row_at(a, tile, place), job, sums[i / 2][i % 2], sums[i / 2][2 + i % 2]);
    }
  }
}
