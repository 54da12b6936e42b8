// Attention for many queries. A work-group has ROWS rows of a group, and takes their keys 64 at a
// time, under a running maximum for each row.
//
// Both products pass through local memory: the scores by 32 terms at a time, and the values by 64
// columns. A work-item has four rows, by four keys and then by four columns of each 64.
#include "online_softmax.inl"

#define KEYS 64
#define TERMS 32
#define COLUMNS 64
#define ACROSS 16
#define ROWS (WORK_GROUP_SIZE / ACROSS * 4)
#define SPANS ((VALUE_SIZE + COLUMNS - 1) / COLUMNS)
#define WEIGHT_PITCH (ROWS / 4 + 1)

// Puts a run of a row into a tile that has `count` rows for each term.
TN_INLINE void keep_by_term(local float4* tile, int count, int row, int term,
                            const float values[RUN]) {
  FOR_EACH(i, RUN) { ((local float*)tile)[(term + i) * count + row] = values[i]; }
}

TN_INLINE void add_outer_product(float4 sums[4], float4 rows, float4 columns) {
  sums[0] += rows.x * columns;
  sums[1] += rows.y * columns;
  sums[2] += rows.z * columns;
  sums[3] += rows.w * columns;
}

KERNEL tenon_attention_tiled(ARGUMENT_LIST) {
  const Arguments a = ARGUMENT_VALUES;
  local float4 stage[KEYS * COLUMNS / 4];
  local float4 weights[KEYS * WEIGHT_PITCH];
  local float4 row_parts[ROWS / 4][ACROSS];
  local float4* const key_terms = stage;
  local float4* const query_terms = stage + TERMS * KEYS / 4;

  const int work_item = local_id();
  const int across = work_item % ACROSS;
  const int down = work_item / ACROSS;
  const Rows rows = rows_of_tile(a, (tn_index)work_group_id(), ROWS);
  if (is_empty(rows)) {
    return;
  }
  const int end = end_key(a, rows, rows.last);

  // These have a member for each of the work-item's rows.
  float4 highest = -INFINITY;
  float4 total = 0.0f;
  float4 sums[SPANS][4];
  FOR_EACH(i, SPANS * 4) { sums[i / 4][i % 4] = 0.0f; }

  int start = first_key(a, rows, rows.first);
  do {
    float4 scores[4] = {0.0f, 0.0f, 0.0f, 0.0f};  // for each key
    int term = 0;
#pragma unroll 1
    do {
      meet();
      UNROLL_ON_GPU for (int item = work_item; item < ROWS * TERMS / RUN; item += WORK_GROUP_SIZE) {
        float values[RUN];
        load_query(a, rows.batch, rows.group, min(rows.first + item % ROWS, rows.last),
                   term + item / ROWS * RUN, values);
        keep_by_term(query_terms, ROWS, item % ROWS, item / ROWS * RUN, values);
      }
      UNROLL_ON_GPU for (int item = work_item; item < KEYS * TERMS / RUN; item += WORK_GROUP_SIZE) {
        float values[RUN] = {0.0f};
        if (start + item % KEYS < end) {
          load_key(a, rows.batch, rows.group, start + item % KEYS, term + item / KEYS * RUN,
                   values);
        }
        keep_by_term(key_terms, KEYS, item % KEYS, item / KEYS * RUN, values);
      }
      meet();
      UNROLL_8_ON_GPU for (int i = 0; i < TERMS; ++i) {
        add_outer_product(scores, key_terms[i * (KEYS / 4) + across],
                          query_terms[i * (ROWS / 4) + down]);
      }
      term += TERMS;
    } while (term < KEY_SIZE);

    float4 found = highest;
    FOR_EACH(i, 4) {
      const int key = start + 4 * across + i;
      float own[4];
      vstore4(scores[i], 0, own);
      FOR_EACH(j, 4) {
        own[j] = score_of(a, rows, visible_keys_of(a, rows, 4 * down + j), key, own[j]);
      }
      scores[i] = vload4(0, own);
      found = fmax(found, scores[i]);
    }
    row_parts[down][across] = found;
    meet();
    UNROLL_ON_GPU for (int i = 0; i < ACROSS; ++i) { found = fmax(found, row_parts[down][i]); }
    const float4 base = select(found, (float4)(0.0f), found == -INFINITY);
    const float4 rescale = exp(highest - base);
    highest = found;
    total *= rescale;
    FOR_EACH(i, 4) {
      const float4 weight = exp(scores[i] - base);
      total += weight;
      weights[(4 * across + i) * WEIGHT_PITCH + down] = weight;
    }

    FOR_EACH(span, SPANS) {
      sums[span][0] *= rescale.x;
      sums[span][1] *= rescale.y;
      sums[span][2] *= rescale.z;
      sums[span][3] *= rescale.w;
      meet();
      UNROLL_ON_GPU for (int item = work_item; item < KEYS * COLUMNS / RUN;
                         item += WORK_GROUP_SIZE) {
        const int key = start + item / (COLUMNS / RUN);
        float values[RUN] = {0.0f};
        if (key < end) {
          load_value(a, rows.batch, rows.group, key, span * COLUMNS + item % (COLUMNS / RUN) * RUN,
                     values);
        }
        FOR_EACH(i, RUN / 4) { stage[item * (RUN / 4) + i] = vload4(i, values); }
      }
      meet();
      UNROLL_8_ON_GPU for (int key = 0; key < KEYS; ++key) {
        add_outer_product(sums[span], weights[key * WEIGHT_PITCH + down],
                          stage[key * (COLUMNS / 4) + across]);
      }
    }
    start += KEYS;
  } while (start < end);

  row_parts[down][across] = total;
  meet();
  total = 0.0f;
  UNROLL_ON_GPU for (int i = 0; i < ACROSS; ++i) { total += row_parts[down][i]; }
  float totals[4];
  float results[SPANS * 16];
  float highests[4];
  vstore4(total, 0, totals);
  vstore4(highest, 0, highests);
  FOR_EACH(i, 4) {
    totals[i] =
        with_sink(a, rows.group, min(rows.first + 4 * down + i, rows.last), highests[i], totals[i]);
  }
  FOR_EACH(i, SPANS * 4) {
    vstore4(totals[i % 4] == 0.0f ? 0.0f : sums[i / 4][i % 4] / totals[i % 4], i, results);
  }
#pragma unroll 1
  for (int i = 0; i < SPANS * 16; ++i) {
    const int row = rows.first + 4 * down + i / 4 % 4;
    const int column = i / 16 * COLUMNS + 4 * across + i % 4;
    if (row <= rows.last && column < VALUE_SIZE) {
      store_result(a, rows.batch, rows.group, row, column, results[i]);
    }
  }
}
