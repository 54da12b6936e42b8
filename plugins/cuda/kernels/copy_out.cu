// The end of a `wgmma` product that nothing follows but its rounding to 16 bits. A warpgroup rounds
// a *piece* of rows into shared memory, and TMA stores it while the next tile is summed.

constexpr int kPieces = 2;

/// Rows of a job's 64 columns, swizzled as TMA expects them.
using Piece = unsigned char[kPieceRows * 128];

/// `sums` are as drain_fragments takes them, for plain weights.
template <class Stored, int kCount>
TN_INLINE void copy_out(const TensorMap& map, Piece (&pieces)[kPieces], int column, int first_row,
                        const float (&sums)[kCount]) {
  const int lane = threadIdx.x % 32;
  const int run = threadIdx.x % kWarpgroupSize / 32 * 2 + lane / 8 % 2;
  const int own_byte = (lane / 16 * 8 + lane % 8) * 128 + (run ^ lane % 8) * 16;
  const bool leads = threadIdx.x % kWarpgroupSize == 0;
#pragma unroll
  for (int number = 0; number < 2 * kCount / kPieceRows; ++number) {
    Piece& piece = pieces[number % kPieces];
    if (number == 0 || number >= kPieces) {
      if (leads) {
        number == 0 ? await_stores_read<0>() : await_stores_read<kPieces - 1>();
      }
      sync_warpgroup();
    }
#pragma unroll
    for (int row = 0; row < kPieceRows; row += 16) {
      const float* own = sums + (number * kPieceRows + row) / 2;
      asm volatile("stmatrix.sync.aligned.m8n8.x4.trans.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(
                       shared_address(piece) + row * 128 + own_byte),
                   "r"(pair_of<Stored>(own[0], own[1])), "r"(pair_of<Stored>(own[2], own[3])),
                   "r"(pair_of<Stored>(own[4], own[5])), "r"(pair_of<Stored>(own[6], own[7]))
                   : "memory");
    }
    publish_to_copy_engine();
    sync_warpgroup();
    if (leads) {
      store_box(piece, map, column, first_row + number * kPieceRows);
    }
  }
}
