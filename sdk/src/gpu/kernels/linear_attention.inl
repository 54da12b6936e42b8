// LINEAR_ATTENTION. The rows of a head's state never meet, so a lane group keeps one row in its
// registers, and takes it through all the tokens. Each unit has every LANES-th quad of the row.
//
// A cube's rows are of one head. Its units bring the operands of STAGE_TOKENS tokens into shared
// memory together, and fetch the next ones while they compute.
#include "lane_sums"

#define ROWS (CUBE_UNITS / LANES)
#define QUADS ((KEY_SIZE + LANES * 4 - 1) / (LANES * 4))
#define ROW_QUADS (QUADS * LANES)
#define QUAD_LOADS ((STAGE_TOKENS * ROW_QUADS + CUBE_UNITS - 1) / CUBE_UNITS)
#define VALUE_LOADS ((STAGE_TOKENS * ROWS + CUBE_UNITS - 1) / CUBE_UNITS)

TN_STRUCT(Shared) {
  tn_words4 queries[STAGE_TOKENS * ROW_QUADS];
  tn_words4 keys[STAGE_TOKENS * ROW_QUADS];
  float values[STAGE_TOKENS * ROWS];
  float decays[STAGE_TOKENS];
  float betas[STAGE_TOKENS];
};
#include "shared_memory"

TN_STRUCT(Place) {
  tn_index sequence;
  tn_index head;
  tn_index first_row;
  int unit;
};

// A unit's part of a stage.
TN_STRUCT(Fetched) {
  float queries[QUAD_LOADS * 4];
  float keys[QUAD_LOADS * 4];
  float values[VALUE_LOADS];
  float log_decay;
  float beta;
};

// The last token and the last row stand in for those past them.
#define token_at(first, offset) tn_min((first) + (offset), a.tokens - 1)
#define row_at(place, offset) tn_min(place.first_row + (offset), a.value_size - 1)

TN_INLINE Fetched fetch_stage(TN_PARAMETERS Place place, tn_index first) {
  Fetched got;
  TN_UNROLL for (int run = 0; run < QUAD_LOADS * 4; run += WIDTH) {
    const int item = place.unit + run / 4 * CUBE_UNITS;
    const tn_index token = token_at(first, item / ROW_QUADS);
    const int column = item % ROW_QUADS * 4 + run % 4;
    float query[WIDTH];
    float key[WIDTH];
    load_query(TN_ARGUMENTS place.sequence, token, place.head, column, query);
    load_key(TN_ARGUMENTS place.sequence, token, place.head, column, key);
    TN_UNROLL for (int i = 0; i < WIDTH; ++i) {
      got.queries[run + i] = query[i];
      got.keys[run + i] = key[i];
    }
  }
  TN_UNROLL for (int i = 0; i < VALUE_LOADS; ++i) {
    const int item = place.unit + i * CUBE_UNITS;
    got.values[i] = load_value(TN_ARGUMENTS place.sequence, token_at(first, item / ROWS),
                               place.head, row_at(place, item % ROWS));
  }
  const tn_index own = token_at(first, place.unit % STAGE_TOKENS);
  got.log_decay = load_log_decay(TN_ARGUMENTS place.sequence, own, place.head);
#if CORRECTS
  got.beta = load_beta(TN_ARGUMENTS place.sequence, own, place.head);
#else
  got.beta = 1.0f;
#endif
  return got;
}

#define keep_quad(target, source, first)    \
  {                                         \
    tn_words4 quad;                         \
    quad.x = tn_to_bits(source[first]);     \
    quad.y = tn_to_bits(source[first + 1]); \
    quad.z = tn_to_bits(source[first + 2]); \
    quad.w = tn_to_bits(source[first + 3]); \
    target = quad;                          \
  }

#define take_quad(target, first, source)      \
  {                                           \
    const tn_words4 quad = source;            \
    target[first] = tn_from_bits(quad.x);     \
    target[first + 1] = tn_from_bits(quad.y); \
    target[first + 2] = tn_from_bits(quad.z); \
    target[first + 3] = tn_from_bits(quad.w); \
  }

TN_INLINE void keep_stage(TN_PARAMETERS Fetched got, int unit) {
  TN_UNROLL for (int i = 0; i < QUAD_LOADS; ++i) {
    if (unit + i * CUBE_UNITS < STAGE_TOKENS * ROW_QUADS) {
      keep_quad(tn_shared.queries[unit + i * CUBE_UNITS], got.queries, 4 * i);
      keep_quad(tn_shared.keys[unit + i * CUBE_UNITS], got.keys, 4 * i);
    }
  }
  TN_UNROLL for (int i = 0; i < VALUE_LOADS; ++i) {
    if (unit + i * CUBE_UNITS < STAGE_TOKENS * ROWS) {
      tn_shared.values[unit + i * CUBE_UNITS] = got.values[i];
    }
  }
  if (unit < STAGE_TOKENS) {
    tn_shared.decays[unit] = expf(got.log_decay);
    tn_shared.betas[unit] = got.beta;
  }
}

// Four sums, since the next token waits for them.
TN_INLINE float own_product(float left[QUADS * 4], float right[QUADS * 4]) {
  float sums[4];
  TN_UNROLL for (int i = 0; i < QUADS * 4; ++i) {
    sums[i % 4] = i < 4 ? left[i] * right[i] : sums[i % 4] + left[i] * right[i];
  }
  return (sums[0] + sums[1]) + (sums[2] + sums[3]);
}

// Takes a token of the stage, and returns the row's result.
TN_INLINE float advance(TN_PARAMETERS int token, int unit, TN_INOUT float state[QUADS * 4]) {
  float query[QUADS * 4];
  float key[QUADS * 4];
  TN_UNROLL for (int i = 0; i < QUADS; ++i) {
    take_quad(key, 4 * i, tn_shared.keys[token * ROW_QUADS + i * LANES + unit % LANES]);
    take_quad(query, 4 * i, tn_shared.queries[token * ROW_QUADS + i * LANES + unit % LANES]);
  }
  const float decay = tn_shared.decays[token];
  float update = tn_shared.values[token * ROWS + unit / LANES];
#if CORRECTS
  float recalled = own_product(state, key);
  TN_SUM_LANES(recalled, LANES);
  update = tn_shared.betas[token] * (update - decay * recalled);
#endif
  TN_UNROLL for (int i = 0; i < QUADS * 4; ++i) { state[i] = state[i] * decay + update * key[i]; }
  float result = own_product(state, query);
  TN_SUM_LANES(result, LANES);
  return result;
}

#define column_of(unit, run) (((run) / 4 * LANES + (unit) % LANES) * 4 + (run) % 4)

TN_INLINE void run_unit(TN_PARAMETERS tn_index cube, int unit) {
  const tn_index head = tn_quotient(cube, a.head_cubes);
  const Place place = {tn_quotient(head, a.heads), tn_modulo(head, a.heads),
                       tn_modulo(cube, a.head_cubes) * ROWS, unit};
  const tn_index row = place.first_row + unit / LANES;
  const bool stores = row < a.value_size;
  const tn_index source = source_of(TN_ARGUMENTS place.sequence);
  const tn_index target = target_of(TN_ARGUMENTS place.sequence);
  Fetched next;
  if (a.tokens > 0) {
    next = fetch_stage(TN_ARGUMENTS place, 0);
  }

  float state[QUADS * 4];
  float moved[WIDTH];
  TN_UNROLL for (int run = 0; run < QUADS * 4; run += WIDTH) {
    TN_UNROLL for (int i = 0; i < WIDTH; ++i) { moved[i] = 0.0f; }
    if (stores && source >= 0) {
      load_state(TN_ARGUMENTS source, place.head, row, column_of(unit, run), moved);
    }
    TN_UNROLL for (int i = 0; i < WIDTH; ++i) { state[run + i] = moved[i]; }
  }

  for (tn_index first = 0; first < a.tokens; first += STAGE_TOKENS) {
    keep_stage(TN_ARGUMENTS next, unit);
    if (first + STAGE_TOKENS < a.tokens) {
      next = fetch_stage(TN_ARGUMENTS place, first + STAGE_TOKENS);
    }
    tn_meet();
    const int count = TN_CAST(int, tn_min(a.tokens - first, TN_CAST(tn_index, STAGE_TOKENS)));
    for (int token = 0; token < count; ++token) {
      const float result = advance(TN_ARGUMENTS token, unit, state);
      if (stores && unit % LANES == 0) {
        store_y(TN_ARGUMENTS place.sequence, first + token, place.head, row, result);
      }
    }
    tn_meet();
  }

  TN_UNROLL for (int run = 0; run < QUADS * 4; run += WIDTH) {
    TN_UNROLL for (int i = 0; i < WIDTH; ++i) { moved[i] = state[run + i]; }
    if (stores && target >= 0 && column_of(unit, run) < KEY_SIZE) {
      store_state(TN_ARGUMENTS target, place.head, row, column_of(unit, run), moved);
    }
  }
}

#include "each_unit"
