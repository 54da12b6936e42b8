// A matmul of many rows on `wgmma`. A CTA stays resident, and computes tile after tile of
// kTileRows rows by kWarpgroups jobs. Its first warpgroup only feeds rings in shared memory,
// through TMA, and runs ahead into the next tile. Each of the other warpgroups computes one job.
//
// Weights are the instruction's left side, so packed ones decode in registers; plain ones are read
// from shared memory. The kCluster CTAs of a cluster take neighbouring jobs, and each fetches a
// part of their common rows for all. Or kSplits CTAs each take a part of the depth of one tile,
// and join their sums as splits.cu has it.
//
// A tile of an expert's rows may be far from full, so it is copied and multiplied in parts of
// kBoxRows.
//
// Generated: product, which is one `wgmma` 32 bytes deep, for as many rows as its sums have.

constexpr int kConsumerWarps = 4 * kWarpgroups;
constexpr int kLineBytes = 128;
constexpr int kStepDepth = kLineBytes / kElementBytes;
constexpr int kLeftBytes = kTileRows * kLineBytes;
constexpr int kSideBytes = kSpan * kLineBytes;
constexpr int kStageBytes = kLeftBytes + (kPacked ? 0 : 2 * kWarpgroups * kSideBytes);

struct Shared {
  unsigned char stages[kStages][kStageBytes];
#ifdef TN_COPIED_TYPE
  Piece pieces[kWarpgroups][kPieces];
#else
  Slice slices[kWarpgroups][2];
#endif
  // Of packed weights: for each side of each job, a box with a strip for each warp.
  alignas(kLineBytes) unsigned char chunks[kChunkStages][2 * kWarpgroups][kChunkBoxBytes];
  Ring<kStages> ring;
  Ring<kChunkStages> chunk_ring;
};

extern __shared__ __align__(1024) unsigned char shared_bytes[];
TN_INLINE Shared& shared() { return *(Shared*)shared_bytes; }

struct Turns {
  Turn<kStages> step;
  Turn<kChunkStages> chunk;
};

TN_INLINE int cta_in_cluster() { return blockIdx.x % kCluster; }

TN_INLINE int first_job(const Tile& tile) {
  return (tile.column_tile * kCluster + cta_in_cluster()) * kWarpgroups;
}

/// The row of the weights' tensor map at which one side of a job starts.
template <class Projection>
TN_INLINE int weight_row(const Arguments& a, const Tile& tile, int box) {
  return (kExperts ? tile.batch * Projection::columns(a) : 0) +
         first_column<Projection>(first_job(tile) + box / 2, box % 2);
}

/// One thread copies the left side, and plain weights.
struct StepProducer {
  template <class Projection>
  TN_INLINE void work(const Arguments& a, const Tile& tile, Turns& turns) {
    const int boxes = kExperts ? divide_up(tile.rows.end - tile.rows.first, kBoxRows) : kCluster;
    Turn<kStages>& turn = turns.step;
#pragma unroll 1
    for (int k = own_depths(a).first; k < own_depths(a).end; k += kStepDepth, turn.advance()) {
      unsigned char* stage = shared().stages[turn.stage];
      Barrier& filled = shared().ring.filled[turn.stage];
      shared().ring.emptied[turn.stage].await(turn.parity ^ 1);
      filled.arrive_expecting(kStageBytes - kLeftBytes + boxes * kBoxRows * kLineBytes);
#pragma unroll 1
      for (int box = cta_in_cluster(); box < boxes; box += kCluster) {
        copy_box<kCluster>(stage + box * kBoxRows * kLineBytes, a.left_map, k,
                           tile.rows.first + box * kBoxRows, filled);
      }
      if constexpr (!kPacked) {
#pragma unroll
        for (int box = 0; box < 2 * kWarpgroups; ++box) {
          copy_box<1>(stage + kLeftBytes + box * kSideBytes, Projection::map(a, box % 2), k,
                      weight_row<Projection>(a, tile, box), filled);
        }
      }
    }
  }
};

/// One thread copies packed weights, four strips at a time.
struct ChunkProducer {
  template <class Projection>
  TN_INLINE void work(const Arguments& a, const Tile& tile, Turns& turns) {
    using Weights = typename Projection::Weights;
    Turn<kChunkStages>& turn = turns.chunk;
    // An expert's tile is short, so its consumers would feel a wait for the row words.
#pragma unroll 1
    for (int box = 0; kExperts && box < 2 * kWarpgroups; ++box) {
      prefetch(Weights::words(a, box % 2, tile.batch,
                              first_column<Projection>(first_job(tile) + box / 2, box % 2)));
    }
#pragma unroll 1
    for (int k = own_depths(a).first; k < own_depths(a).end;
         k += Weights::kSteps * 64, turn.advance()) {
      const int word = (unsigned)k / (Weights::kSteps * 64) * (Weights::kChunkBytes / 8);
      Barrier& filled = shared().chunk_ring.filled[turn.stage];
      shared().chunk_ring.emptied[turn.stage].await(turn.parity ^ 1);
      filled.arrive_expecting(2 * kConsumerWarps * Weights::kChunkBytes);
#pragma unroll
      for (int box = 0; box < 2 * kWarpgroups; ++box) {
        copy_box<1>(shared().chunks[turn.stage][box], Projection::map(a, box % 2), word,
                    weight_row<Projection>(a, tile, box) / 8, filled);
      }
    }
  }
};

struct Consumer {
  using Sums = Sum[kTileRows / 2];

  TN_INLINE int warp() { return threadIdx.x / 32 - kWarpgroupSize / 32; }

  TN_INLINE void release(int stage) {
    if (threadIdx.x % 32 < kCluster) {
      if constexpr (kCluster == 1) {
        shared().ring.emptied[stage].arrive();
      } else {
        shared().ring.emptied[stage].arrive_in(threadIdx.x % 32);
      }
    }
  }

  template <class Number, int kCount>
  TN_INLINE void start_step(const Turn<kStages>& turn, int first_row, Number (&sums)[kCount],
                            bool adds) {
    const unsigned char* stage = shared().stages[turn.stage];
    const auto weights = describe_tile(stage + kLeftBytes + warp() / 4 * 2 * kSideBytes);
    const auto rows = describe_tile(stage + first_row * kLineBytes);
    begin_products();
#pragma unroll
    for (int slice = 0; slice < 4; ++slice) {
      product(sums, weights + 2 * slice, rows + 2 * slice, adds || slice > 0);
    }
    commit_products();
  }

  /// The instruction keeps only 14 bits of FP8 products' sums, so each step's are added in f32.
  /// While one warpgroup adds, the other's products keep the tensor cores busy.
  template <class Number, int kCount>
  TN_INLINE void multiply_fp8(const Arguments& a, Turn<kStages>& turn, Number (&sums)[kCount]) {
    Number part[kProductRows / 2] = {};
#pragma unroll 1
    for (int k = own_depths(a).first; k < own_depths(a).end; k += kStepDepth, turn.advance()) {
      shared().ring.filled[turn.stage].await(turn.parity);
#pragma unroll
      for (int row = 0; row < kTileRows; row += kProductRows) {
        pin(part);
        start_step(turn, row, part, false);
        await_products<0>();
        pin(part);
        if (row + kProductRows == kTileRows) {
          release(turn.stage);
        }
#pragma unroll
        for (int i = 0; i < kProductRows / 2; ++i) {
          sums[row / 2 + i] += part[i];
        }
      }
    }
  }

  template <class Number, int kCount>
  TN_INLINE void multiply_plain(const Arguments& a, Turn<kStages>& turn, Number (&sums)[kCount]) {
    int previous = -1;
#pragma unroll 1
    for (int k = own_depths(a).first; k < own_depths(a).end; k += kStepDepth, turn.advance()) {
      shared().ring.filled[turn.stage].await(turn.parity);
      start_step(turn, 0, sums, true);
      await_products<1>();
      if (previous >= 0) {
        release(previous);
      }
      previous = turn.stage;
    }
    await_products<0>();
    release(previous);
  }

  /// A warpgroup decodes the next steps while the tensor cores multiply those before.
  template <class Projection>
  TN_INLINE void multiply_packed(const Arguments& a, int job, const RowRange& rows, Turns& turns,
 Sums& sums) {
    using Weights = typename Projection::Weights;
    const int lane = threadIdx.x % 32;
    unsigned words[2];
#pragma unroll
    for (int side = 0; side < 2; ++side) {
      const int column = first_column<Projection>(job, side) + warp() % 4 * 8;
      words[side] = global<unsigned>(Weights::words(a, side, rows.expert, column))[lane / 4];
    }
    // Few rows keep the tensor cores busy too briefly to wait for after each step.
    constexpr int kAtOnce =
        kWholeChunks && kTileRows <= 96 && kStages > Weights::kSteps ? Weights::kSteps / 2 : 1;
    constexpr int kPending = kWholeChunks && kStages > 2 * kAtOnce ? 1 : 0;
    Turn<kStages> done = turns.step;
    const auto release_done = [&] {
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i, done.advance()) {
        release(done.stage);
      }
    };
#pragma unroll 1
    for (int k = own_depths(a).first; k < own_depths(a).end;
         k += Weights::kSteps * 64, turns.chunk.advance()) {
      const unsigned char* units =
          shared().chunks[turns.chunk.stage][warp() / 4 * 2] + warp() % 4 * Weights::kChunkBytes;
      shared().chunk_ring.filled[turns.chunk.stage].await(turns.chunk.parity);
#pragma unroll
      for (int first = 0; first < Weights::kSteps; first += kAtOnce) {
        if (kWholeChunks || k + first * 64 < a.depth) {
          unsigned pairs[kAtOnce][2][8];
#pragma unroll
          for (int i = 0; i < kAtOnce; ++i) {
            Weights::lane_of(units, first + i, lane).halves(words[0], pairs[i][0]);
            Weights::lane_of(units + kChunkBoxBytes, first + i, lane).halves(words[1], pairs[i][1]);
          }
          start_decoded(pairs, rows.end - rows.first, turns.step, sums);
          await_products<kPending>();
          if (kPending == 0 || first > 0 || k > own_depths(a).first) {
            release_done();
          }
        }
      }
      if (lane == 0) {
        shared().chunk_ring.emptied[turns.chunk.stage].arrive();
      }
    }
    if constexpr (kPending > 0) {
      await_products<0>();
      release_done();
    }
  }

  template <int kSteps, class Number, int kCount>
  TN_INLINE void start_decoded(unsigned (&pairs)[kSteps][2][8], int rows, Turn<kStages>& turn,
                               Number (&sums)[kCount]) {
    int stages[kSteps];
#pragma unroll
    for (int step = 0; step < kSteps; ++step, turn.advance()) {
      pin(pairs[step][0]);
      pin(pairs[step][1]);
      stages[step] = turn.stage;
      shared().ring.filled[turn.stage].await(turn.parity);
    }
    start_rows<kExperts ? kBoxRows : kTileRows, kTileRows>(pairs, rows, stages, sums);
  }

  /// With the fewest whole boxes that hold the rows, from kLeast rows to kMost.
  template <int kLeast, int kMost, int kSteps, class Number, int kCount>
  TN_INLINE void start_rows(const unsigned (&pairs)[kSteps][2][8], int rows,
                            const int (&stages)[kSteps], Number (&sums)[kCount]) {
    if constexpr (kLeast < kMost) {
      constexpr int kMiddle = (kLeast + kMost) / 2 / kBoxRows * kBoxRows;
      if (rows <= kMiddle) {
        start_rows<kLeast, kMiddle>(pairs, rows, stages, sums);
      } else {
        start_rows<kMiddle + kBoxRows, kMost>(pairs, rows, stages, sums);
      }
    } else {
      begin_products();
#pragma unroll
      for (int slice = 0; slice < 4 * kSteps; ++slice) {
        unsigned fragment[4];
        fragment_of(pairs[slice / 4], slice % 4, fragment);
        product((Number(&)[kMost / 2]) sums, fragment,
                describe_tile(shared().stages[stages[slice / 4]]) + slice % 4 * 2, true);
      }
      commit_products();
    }
  }

  template <class Projection, int kCount>
  TN_INLINE void finish(const Arguments& a, int job, const RowRange& rows, const Sum (&sums)[kCount]) {
#ifdef TN_COPIED_TYPE
    copy_out<TN_COPIED_TYPE>(a.result_map, shared().pieces[warp() / 4],
                             first_column<Projection>(job, 0), rows.first, sums);
#else
    drain_fragments<Projection>(a, shared().slices[warp() / 4], job, rows, sums,
                                warp() % 4 * (kPacked ? 8 : 16), kPacked ? kSpan : 8);
#endif
  }

  template <class Projection>
  TN_INLINE void work(const Arguments& a, const Tile& tile, Turns& turns) {
    const int job = first_job(tile) + warp() / 4;
    Sums sums = {};
    pin(sums);
    if constexpr (kPacked) {
      multiply_packed<Projection>(a, job, tile.rows, turns, sums);
    } else if constexpr (kFp8) {
      multiply_fp8(a, turns.step, sums);
    } else {
      multiply_plain(a, turns.step, sums);
    }
    pin(sums);
#ifdef TN_JOINS_IN_MEMORY
    if (!join_in_memory(a.parts, a.counters, blockIdx.x / kSplits * kWarpgroups + warp() / 4,
                        sums)) {
      return;
    }
#endif
    if constexpr (kJoinsInCluster) {
      constexpr int kOwnRows = kTileRows / kSplits;
      Sum own[kOwnRows / 2] = {};
      static_assert((kSplits - 1) * kConsumerWarps * 32 * sizeof(own) <= sizeof(Shared::stages));
      join_in_cluster<kConsumerWarps * 32>(shared().stages, sums, own);
      const int first = tile.rows.first + blockIdx.x % kSplits * kOwnRows;
      finish<Projection>(a, job, {first, min(first + kOwnRows, tile.rows.end)}, own);
    } else {
      finish<Projection>(a, job, tile.rows, sums);
    }
  }
};

template <class Role, int kNumber = 0>
TN_INLINE void work_on_share(const Arguments& a, Tile tile, Turns& turns) {
  if constexpr (kNumber + 1 < kProjections) {
    if (const int shares = Projection<kNumber>::shares(a); tile.column_tile >= shares) {
      tile.column_tile -= shares;
      return work_on_share<Role, kNumber + 1>(a, tile, turns);
    }
  }
  Role::template work<Projection<kNumber>>(a, tile, turns);
}

template <class Role>
TN_INLINE void work_on_tiles(const Arguments& a) {
  Turns turns;
  constexpr int kTogether = kSplits * kCluster;
  const int tiles = Tile::count(a, kTileRows);
#pragma unroll 1
  for (int index = blockIdx.x / kTogether; index < tiles; index += gridDim.x / kTogether) {
    work_on_share<Role>(a, Tile::number(a, index, kTileRows), turns);
  }
}

TN_INLINE void sync_ctas() {
  if constexpr (kCluster > 1) {
    sync_cluster();
  } else {
    __syncthreads();
  }
}

extern "C" __global__ void TN_CLUSTER __launch_bounds__(kThreads, 1)
    matmul_hopper(const __grid_constant__ Arguments a) {
  static_assert(sizeof(Shared) <= kSharedBytes);
  if (threadIdx.x == 0) {
    shared().ring.initialize(kConsumerWarps * kCluster);
    shared().chunk_ring.initialize(kConsumerWarps);
    publish_barriers();
  }
  sync_ctas();
  admit_successor();
  // Packed weights are constants, so their warp waits only to learn the experts.
  if (kExperts || threadIdx.x / 32 != 1) {
    await_predecessor();
  }
  if (threadIdx.x < kWarpgroupSize) {
    lower_registers<40>();
    if (threadIdx.x == 0) {
      work_on_tiles<StepProducer>(a);
    }
#ifdef TN_PACKED
    if (threadIdx.x == 32) {
      work_on_tiles<ChunkProducer>(a);
    }
#endif
    if constexpr (kJoinsInCluster) {
      // The two meetings of join_in_cluster.
      __syncwarp();
      sync_cluster();
      sync_cluster();
    }
  } else {
    raise_registers<kWarpgroups == 2 ? 232 : 152>();
    work_on_tiles<Consumer>(a);
#ifdef TN_COPIED_TYPE
    await_stores();
#endif
  }
  // A CTA's barriers must outlive the other CTAs' arrivals at them.
  if constexpr (kCluster > 1) {
    sync_cluster();
  }
}
