// A matmul that rounds no operand, for any type, scheme and strides. A cube computes kTileRows rows
// of two jobs, and a unit kUnitRows rows of 4 columns on each side. Both sides pass through shared
// memory a *slab* at a time, widened to Sum, while the next slab is read into registers.
//
// Generated: read_left.

constexpr int kSlab = 16;
constexpr int kTileColumns = 2 * 2 * kSpan;
constexpr int kUnitRows = kTileRows / 16;

template <int kLines>
using Slab = Sum[kSlab][kLines + 4];

struct Slabs {
  Slab<kTileRows> left;
  Slab<kTileColumns> right;
};

/// This unit's share of a slab of kLines rows or columns.
template <int kLines, int kRun>
struct Share {
  static constexpr int kRuns = kLines * kSlab / kRun / kThreads;
  Sum values[kRuns][kRun];

  TN_INLINE int line(int run) { return (run * kThreads + threadIdx.x) / (kSlab / kRun); }
  TN_INLINE int depth() { return threadIdx.x % (kSlab / kRun) * kRun; }

  template <class Read>
  __device__ __forceinline__ void fetch(const Arguments& a, int k, Read read) {
#pragma unroll
    for (int run = 0; run < kRuns; ++run) {
      memset(values[run], 0, sizeof(values[run]));
      if (k + depth() < a.depth) {
        read(line(run), k + depth(), values[run]);
      }
    }
  }

  __device__ __forceinline__ void deposit(Slab<kLines>& slab) const {
#pragma unroll
    for (int i = 0; i < kRuns * kRun; ++i) {
      slab[depth() + i % kRun][line(i / kRun)] = values[i / kRun][i % kRun];
    }
  }
};

template <class Projection>
TN_INLINE void multiply(const Arguments& a, const Tile& tile, unsigned char* shared) {
  Slabs& slabs = *(Slabs*)shared;
  const int team = threadIdx.x / kTeam;
  const int place = threadIdx.x % 8 * 4;
  const int own_row = threadIdx.x % kTeam / 8 * kUnitRows;

  Share<kTileRows, kLeftWidth> left;
  Share<kTileColumns, Projection::kReadWidth> right;
  Sum sums[kUnitRows][2][4] = {};
#pragma unroll 1
  for (int k = 0; k < a.depth + kSlab; k += kSlab) {
    left.fetch(a, k, [&](int line, int from, Sum(&run)[kLeftWidth]) {
      read_left(a, min(tile.rows.first + line, tile.rows.end - 1), from, run);
    });
    right.fetch(a, k, [&](int line, int from, Sum(&run)[Projection::kReadWidth]) {
      const int side = line / kSpan % 2;
      const int first = first_column<Projection>(tile.column_tile * 2 + line / kSpan / 2, side);
      Projection::read(a, side, tile.batch, min(first + line % kSpan, Projection::columns(a) - 1),
                       from, run);
    });
#pragma unroll 4
    for (int i = 0; i < (k > 0 ? kSlab : 0); ++i) {
      const auto x = *(const Run<Sum, kUnitRows>*)&slabs.left[i][own_row];
#pragma unroll
      for (int side = 0; side < 2; ++side) {
        const auto w = *(const Run<Sum, 4>*)&slabs.right[i][(team * 2 + side) * kSpan + place];
#pragma unroll
        for (int j = 0; j < kUnitRows * 4; ++j) {
          sums[j / 4][side][j % 4] += x.at[j / 4] * w.at[j % 4];
        }
      }
    }
    __syncthreads();
    if (k < a.depth) {
      left.deposit(slabs.left);
      right.deposit(slabs.right);
      __syncthreads();
    }
  }

  drain<Projection, kTileRows>(
      a, (Slice*)shared + team * 2, tile.column_tile * 2 + team, tile.rows,
      [&](int number, Slice& slice) {
        if (own_row / kSliceRows == number) {
#pragma unroll
          for (int j = 0; j < kUnitRows * 8; ++j) {
            slice[own_row % kSliceRows + j / 8][j / 4 % 2 * kSpan + place + j % 4] =
                sums[j / 8][j / 4 % 2][j % 4];
          }
        }
      });
}

template <int kNumber = 0>
TN_INLINE void multiply_share(const Arguments& a, Tile tile, unsigned char* shared) {
  if constexpr (kNumber + 1 < kProjections) {
    if (const int shares = Projection<kNumber>::shares(a); tile.column_tile >= shares) {
      tile.column_tile -= shares;
      return multiply_share<kNumber + 1>(a, tile, shared);
    }
  }
  multiply<Projection<kNumber>>(a, tile, shared);
}

TN_KERNEL(matmul_exact, kThreads) {
  static_assert(sizeof(Slabs) <= 4 * sizeof(Slice));
  __shared__ __align__(16) unsigned char shared[4 * sizeof(Slice)];
  begin_kernel();
  multiply_share(a, Tile::number(a, blockIdx.x, kTileRows), shared);
}
