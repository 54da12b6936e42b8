// The RMS norm of heads, with their RoPE and their write into a cache. A lane group has one head in
// its registers, as pairs of columns: those that turn together, or else neighbours.
#include "lane_sums"

#define OWN_PAIRS ((HEAD_SIZE / 2 + LANES - 1) / LANES)

#if EMULATES_SUBNORMALS
#define times(x, y) tn_gradual_multiply(x, y)
#else
#define times(x, y) ((x) * (y))
#endif

// A pair past the last repeats that.
TN_INLINE tn_index column_of(TN_PARAMETERS int wanted, int side) {
  const int pair = tn_min(wanted, HEAD_SIZE / 2 - 1);
  return pair < a.pairs && a.interleaved == 0 ? pair + side * a.pairs : 2 * pair + side;
}

TN_INLINE void run_unit(TN_PARAMETERS tn_index cube, int unit) {
  // A lane group past the last head repeats that, and stores nothing.
  const tn_index wanted = cube * (UNITS / LANES) + unit / LANES;
  const tn_index number = tn_min(wanted, a.tokens * a.heads - 1);
  const tn_index token = tn_quotient(number, a.heads);
  const tn_index head = tn_modulo(number, a.heads);
  const tn_long target = target_of(TN_ARGUMENTS token, head);

  float values[2 * OWN_PAIRS];
  float weights[2 * OWN_PAIRS];
  float angles[OWN_PAIRS];
  TN_UNROLL for (int i = 0; i < 2 * OWN_PAIRS; ++i) {
    const int pair = i / 2 * LANES + unit % LANES;
    float loaded[2];
    load_column(TN_ARGUMENTS token, head, column_of(TN_ARGUMENTS pair, i % 2), loaded);
    values[i] = loaded[0];
    weights[i] = loaded[1];
    angles[i / 2] = pair < a.pairs ? angle_of(TN_ARGUMENTS token, pair) : 0.0f;
  }
  float squares = 0.0f;
  TN_UNROLL for (int i = 0; i < 2 * OWN_PAIRS; ++i) {
    squares += i / 2 * LANES + unit % LANES < HEAD_SIZE / 2 ? values[i] * values[i] : 0.0f;
  }
  TN_SUM_LANES(squares, LANES);
  const float scale = rsqrtf(squares / TN_CAST(float, HEAD_SIZE) + epsilon_of(TN_ARGUMENTS head));

  TN_UNROLL for (int i = 0; i < OWN_PAIRS; ++i) {
    const int pair = i * LANES + unit % LANES;
    float normed[2];
    float turned[2];
    TN_UNROLL for (int side = 0; side < 2; ++side) {
      normed[side] = times(times(values[2 * i + side], scale), weights[2 * i + side]);
      turned[side] = normed[side];
    }
    if (pair < a.pairs && turns(TN_ARGUMENTS head)) {
#if TN_FLUSHES
      tn_gradual_rotate_pair(angles[i], turned);
#else
      rotate_pair(angles[i], turned);
#endif
    }
    if (wanted == number && pair < HEAD_SIZE / 2) {
      TN_UNROLL for (int side = 0; side < 2; ++side) {
        store_column(TN_ARGUMENTS token, head, target, column_of(TN_ARGUMENTS pair, side),
                     normed[side], turned[side]);
      }
    }
  }
}

#include "each_unit"
