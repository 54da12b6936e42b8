// LINEAR_ATTENTION. The rows of a head's state never meet, so a lane group keeps one row in its
// registers, and takes it through all the tokens. Each unit has every LANES-th run of the row. A
// token's operands are loaded while the token before it is computed.
#include "lane_sums"

#define RUNS ((KEY_SIZE + LANES * WIDTH - 1) / (LANES * WIDTH))
#define COLUMNS (RUNS * WIDTH)
#define column_of(place, run) (((run) * LANES + place.lane) * WIDTH)

TN_STRUCT(Place) {
  tn_index sequence;
  tn_index head;
  tn_index row;
  int lane;
};

// A unit's part of a token.
TN_STRUCT(Token) {
  float query[COLUMNS];
  float key[COLUMNS];
  float value;
  float log_decay;
  float beta;
};

TN_INLINE Token load_token(TN_PARAMETERS Place place, tn_index number) {
  Token token;
  TN_UNROLL for (int run = 0; run < RUNS; ++run) {
    float query[WIDTH];
    float key[WIDTH];
    load_query(TN_ARGUMENTS place.sequence, number, place.head, column_of(place, run), query);
    load_key(TN_ARGUMENTS place.sequence, number, place.head, column_of(place, run), key);
    TN_UNROLL for (int i = 0; i < WIDTH; ++i) {
      token.query[run * WIDTH + i] = query[i];
      token.key[run * WIDTH + i] = key[i];
    }
  }
  token.value = load_value(TN_ARGUMENTS place.sequence, number, place.head, place.row);
  token.log_decay = load_log_decay(TN_ARGUMENTS place.sequence, number, place.head);
#if CORRECTS
  token.beta = load_beta(TN_ARGUMENTS place.sequence, number, place.head);
#else
  token.beta = 1.0f;
#endif
  return token;
}

// Returns the row's result.
TN_INLINE float advance(TN_PARAMETERS Token token, TN_INOUT float state[COLUMNS]) {
  const float decay = expf(token.log_decay);
  float update = token.value;
#if CORRECTS
  float recalled = 0.0f;
  TN_UNROLL for (int i = 0; i < COLUMNS; ++i) { recalled += state[i] * token.key[i]; }
  TN_SUM_LANES(recalled, LANES);
  update = token.beta * (update - decay * recalled);
#endif
  float result = 0.0f;
  TN_UNROLL for (int i = 0; i < COLUMNS; ++i) {
    state[i] = state[i] * decay + update * token.key[i];
    result += state[i] * token.query[i];
  }
  TN_SUM_LANES(result, LANES);
  return result;
}

TN_INLINE void run_unit(TN_PARAMETERS tn_index cube, int unit) {
  // A lane group past the last row repeats that, and stores nothing.
  const tn_index wanted = cube * (UNITS / LANES) + unit / LANES;
  const bool stores = wanted < a.rows;
  const tn_index number = stores ? wanted : a.rows - 1;
  const tn_index head = tn_quotient(number, a.value_size);
  const Place place = {tn_quotient(head, a.heads), tn_modulo(head, a.heads),
                       tn_modulo(number, a.value_size), unit % LANES};
  const tn_index source = source_of(TN_ARGUMENTS place.sequence);
  const tn_index target = target_of(TN_ARGUMENTS place.sequence);

  float state[COLUMNS];
  float moved[WIDTH];
  TN_UNROLL for (int run = 0; run < RUNS; ++run) {
    TN_UNROLL for (int i = 0; i < WIDTH; ++i) { moved[i] = 0.0f; }
    if (stores && source >= 0) {
      load_state(TN_ARGUMENTS source, place.head, place.row, column_of(place, run), moved);
    }
    TN_UNROLL for (int i = 0; i < WIDTH; ++i) { state[run * WIDTH + i] = moved[i]; }
  }

  Token next;
  if (a.tokens > 0) {
    next = load_token(TN_ARGUMENTS place, 0);
  }
  for (tn_index token = 0; token < a.tokens; ++token) {
    const Token present = next;
    next = load_token(TN_ARGUMENTS place, tn_min(token + 1, a.tokens - 1));
    const float result = advance(TN_ARGUMENTS present, state);
    if (stores && place.lane == 0) {
      store_y(TN_ARGUMENTS place.sequence, token, place.head, place.row, result);
    }
  }

  TN_UNROLL for (int run = 0; run < RUNS; ++run) {
    TN_UNROLL for (int i = 0; i < WIDTH; ++i) { moved[i] = state[run * WIDTH + i]; }
    if (stores && target >= 0 && column_of(place, run) < KEY_SIZE) {
      store_state(TN_ARGUMENTS target, place.head, place.row, column_of(place, run), moved);
    }
  }
}

#include "each_unit"
