// Attention of many rows on `wgmma`. A CTA stays resident, and takes tile after tile of 128 rows.
// One thread of its first warpgroup feeds rings of keys and values through TMA. Each of the
// other two warpgroups has 64 rows, and works out one tile's softmax while the tensor cores weigh
// the values of the tile before.
//
// A *box* is the kBoxKeys keys that one copy brings. It lies within a page.
//
// Generated: score_product and value_product, which are one `wgmma` 16 deep.

constexpr int kWarpgroupSize = 128;
constexpr int kConsumerWarps = 8;
/// A *panel* is 64 columns of a tile's keys or values.
constexpr int kPanelBytes = kTileKeys * 128;

struct Shared {
  unsigned char keys[kStages][kKeySize / 64][kPanelBytes];
  unsigned char values[kStages][kValueSize / 64][kPanelBytes];
  Ring<kStages> key_ring;
  Ring<kStages> value_ring;
};

extern __shared__ __align__(1024) unsigned char shared_bytes[];
TN_INLINE Shared& shared() { return *(Shared*)shared_bytes; }

/// Tiles get shorter, so the CTAs take them to and fro.
TN_INLINE int tile_of_round(int round) {
  return round * gridDim.x + (round % 2 == 0 ? blockIdx.x : gridDim.x - 1 - blockIdx.x);
}

constexpr int kBoxes = kTileKeys / kBoxKeys;

template <int kPanels>
TN_INLINE void feed(unsigned char (&panels)[kPanels][kPanelBytes], const TensorMap& map,
                    Ring<kStages>& ring, const Turn<kStages>& turn, int group,
                    const KeyPlace (&places)[kBoxes]) {
  ring.emptied[turn.stage].await(turn.parity ^ 1);
  ring.filled[turn.stage].arrive_expecting(kPanels * kPanelBytes);
#pragma unroll
  for (int box = 0; box < kBoxes; ++box) {
#pragma unroll
    for (int panel = 0; panel < kPanels; ++panel) {
      copy_box_4d(panels[panel] + box * kBoxKeys * 128, map,
                  {panel * 64, places[box].row, group, places[box].page}, ring.filled[turn.stage]);
    }
  }
}

TN_INLINE void produce(const Arguments& a) {
  Turn<kStages> turn;
#pragma unroll 1
  for (int round = 0; tile_of_round(round) < a.tiles; ++round) {
    const Work work(a, tile_of_round(round));
#pragma unroll 1
    for (int key = work.begin; key < work.end; key += kTileKeys, turn.advance()) {
      // The last box that is seen stands in for those past it.
      KeyPlace places[kBoxes];
#pragma unroll
      for (int box = 0; box < kBoxes; ++box) {
        places[box] =
            locate_key(a, work.batch, min(key + box * kBoxKeys, (work.end - 1) & -kKeyAlignment));
      }
      feed(shared().keys[turn.stage], a.key_map, shared().key_ring, turn, work.group, places);
      feed(shared().values[turn.stage], a.value_map, shared().value_ring, turn, work.group, places);
    }
  }
}

TN_INLINE void release(Ring<kStages>& ring, Turn<kStages>& turn) {
  if (threadIdx.x % 32 == 0) {
    ring.emptied[turn.stage].arrive();
  }
  turn.advance();
}

TN_INLINE void start_scores(const Turn<kStages>& turn, const FragmentRows& rows,
                            float (&scores)[kTileKeys / 2]) {
  shared().key_ring.filled[turn.stage].await(turn.parity);
  const auto keys = describe_tile(shared().keys[turn.stage]);
  begin_products();
#pragma unroll
  for (int slice = 0; slice < kKeySize / 16; ++slice) {
    score_product(scores, rows.queries[slice],
                  keys + slice / 4 * (kPanelBytes / 16) + slice % 4 * 2, slice > 0);
  }
  commit_products();
}

/// The rows of values from `count` on are past the sequence's end. They may hold NaN, which a
/// weight of zero would not hide.
TN_INLINE void clear_values(const Turn<kStages>& turn, int count) {
  shared().value_ring.filled[turn.stage].await(turn.parity);
#pragma unroll 1
  for (int byte = count * 128 + threadIdx.x % kWarpgroupSize * 16; byte < kPanelBytes;
       byte += kWarpgroupSize * 16) {
#pragma unroll
    for (int panel = 0; panel < kValueSize / 64; ++panel) {
      *(uint4*)(shared().values[turn.stage][panel] + byte) = {};
    }
  }
  publish_to_copy_engine();
  asm volatile("bar.sync %0, %1;" ::"r"(threadIdx.x / kWarpgroupSize), "n"(kWarpgroupSize)
               : "memory");
}

TN_INLINE void start_values(const Turn<kStages>& turn, FragmentRows& rows,
                            const unsigned (&weights)[kTileKeys / 16][4]) {
  // A transposed tile also states the distance between its panels.
  const auto values = describe_tile(shared().values[turn.stage]) | (kPanelBytes / 16) << 16;
  shared().value_ring.filled[turn.stage].await(turn.parity);
  begin_products();
#pragma unroll
  for (int slice = 0; slice < kTileKeys / 16; ++slice) {
    value_product(rows.sums, weights[slice], values + slice * (16 * 128 / 16), true);
  }
  commit_products();
}

TN_INLINE void round_weights(const float (&scores)[kTileKeys / 2],
                             unsigned (&weights)[kTileKeys / 16][4]) {
#pragma unroll
  for (int slice = 0; slice < kTileKeys / 16; ++slice) {
    FragmentRows::round_weights(scores + slice * 8, weights[slice]);
    pin(weights[slice]);
  }
}

TN_INLINE void attend(const Arguments& a, const Work& work, FragmentRows& rows,
                      Turn<kStages>& key_turn, Turn<kStages>& value_turn) {
  float scores[kTileKeys / 2];
  unsigned weights[kTileKeys / 16][4];
  float kept[2];
  start_scores(key_turn, rows, scores);
  await_products<0>();
  pin(scores);
  release(shared().key_ring, key_turn);
  rows.weigh(a, work, work.begin, scores, kept);
  round_weights(scores, weights);

  int key = work.begin + kTileKeys;
#pragma unroll 1
  for (; key < work.end; key += kTileKeys) {
    pin(rows.sums);
    start_scores(key_turn, rows, scores);
    start_values(value_turn, rows, weights);
    await_products<1>();
    pin(scores);
    release(shared().key_ring, key_turn);
    rows.weigh(a, work, key, scores, kept);
    pin(scores);
    await_products<0>();
    pin(rows.sums);
    release(shared().value_ring, value_turn);
    rows.rescale(kept);
    round_weights(scores, weights);
  }
  if (key > work.keys) {
    clear_values(value_turn, work.keys - (key - kTileKeys));
  }
  pin(rows.sums);
  start_values(value_turn, rows, weights);
  await_products<0>();
  pin(rows.sums);
  release(shared().value_ring, value_turn);
}

TN_INLINE void consume(const Arguments& a) {
  Turn<kStages> key_turn;
  Turn<kStages> value_turn;
#pragma unroll 1
  for (int round = 0; tile_of_round(round) < a.tiles; ++round) {
    const Work work(a, tile_of_round(round));
    if (kRagged && work.splits == 0) {
      continue;
    }
    FragmentRows rows(a, work, (threadIdx.x - kWarpgroupSize) / 32 * 16);
    if (work.begin < work.end) {
      attend(a, work, rows, key_turn, value_turn);
    }
    rows.store(a, work);
  }
}

TN_KERNEL(attention_hopper, kThreads, 1) {
  if (threadIdx.x == 0) {
    shared().key_ring.initialize(kConsumerWarps);
    shared().value_ring.initialize(kConsumerWarps);
    publish_barriers();
  }
  __syncthreads();
  begin_kernel();
  if (threadIdx.x < kWarpgroupSize) {
    lower_registers<24>();
    if (threadIdx.x == 0) {
      produce(a);
    }
  } else {
    raise_registers<240>();
    consume(a);
  }
}
