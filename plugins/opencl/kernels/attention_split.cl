// Attention for few queries. A cube has ROWS rows of a group, and one of a.splits shares of the
// keys that they see.
//
// It takes UNITS keys at a time, and each unit scores one. Then a strand of COLUMN_LANES units,
// each with RUN columns, adds the values of every STRANDS-th key under a running maximum of its
// own. In the end the strands' sums meet in local memory. With several shares, attention_merge
// follows.
#include "softened.cl"

#define KEY_RUNS ((KEY_SIZE + RUN - 1) / RUN)
#define STRANDS (UNITS / COLUMN_LANES)
#define KEPT_COLUMNS (COLUMN_LANES * RUN)

KERNEL tenon_attention_split(ARGUMENT_LIST) {
  const Arguments a = ARGUMENT_VALUES;
  local float4 queries[ROWS][KEY_RUNS * RUN / 4];
  local float scores[ROWS][UNITS];
  local float strand_sums[STRANDS][ROWS][KEPT_COLUMNS];
  local float2 strand_totals[STRANDS][ROWS];

  const int unit = unit_number();
  const int row_tiles = (a.rows + ROWS - 1) / ROWS;
  const int share = (int)tn_modulo(cube_number(), a.splits);
  const tn_index tile = tn_quotient(cube_number(), a.splits);
  const int first_row = (int)tn_modulo(tile, row_tiles) * ROWS;
  const int group = (int)tn_modulo(tn_quotient(tile, row_tiles), a.groups);
  const tn_index batch = tn_quotient(tn_quotient(tile, row_tiles), a.groups);
  const int last_row = min(first_row + ROWS, a.rows) - 1;

  const int keys = length_of(a, batch);
  const int first_seen = first_key(a, keys, first_row);
  const int seen = max(end_key(a, keys, last_row) - first_seen, 0);
  const int share_size = ((seen + a.splits - 1) / a.splits + 15) & -16;
  const int end = first_seen + min((share + 1) * share_size, seen);

  for (int item = unit; item < ROWS * KEY_RUNS; item += UNITS) {
    const int run = item % KEY_RUNS;
    float values[RUN];
    load_query(a, batch, group, min(first_row + item / KEY_RUNS, last_row), run * RUN, values);
    FOR_EACH(i, RUN / 4) { queries[item / KEY_RUNS][run * (RUN / 4) + i] = vload4(i, values); }
  }

  const int strand = unit / COLUMN_LANES;
  const int column = unit % COLUMN_LANES * RUN;
  float highest[ROWS];
  float total[ROWS];
  float sums[ROWS][RUN];
  FOR_EACH(row, ROWS) {
    highest[row] = -INFINITY;
    total[row] = 0.0f;
    FOR_EACH(i, RUN) { sums[row][i] = 0.0f; }
  }

  int start = first_seen + share * share_size;
  do {
    meet();
    const int key = start + unit;
    if (key < end) {
      float4 products[ROWS];
      FOR_EACH(row, ROWS) { products[row] = 0.0f; }
      UNROLL_8_ON_GPU for (int run = 0; run < KEY_RUNS; ++run) {
        float values[RUN];
        load_key(a, batch, group, key, run * RUN, values);
        FOR_EACH(row, ROWS) {
          FOR_EACH(i, RUN / 4) {
            products[row] += queries[row][run * (RUN / 4) + i] * vload4(i, values);
          }
        }
      }
      FOR_EACH(row, ROWS) {
        const int own = min(first_row + row, last_row);
        const float product = products[row].x + products[row].y + products[row].z + products[row].w;
        scores[row][unit] = key >= first_key(a, keys, own) && key < end_key(a, keys, own)
                                ? product * a.scale + mask_of(a, batch, group, own, key)
                                : -INFINITY;
      }
    }
    meet();

    const int count = min(end - start, UNITS);
    float base[ROWS];
    FOR_EACH(row, ROWS) {
      float found = highest[row];
      for (int i = strand; i < count; i += STRANDS) {
        found = fmax(found, scores[row][i]);
      }
      base[row] = found == -INFINITY ? 0.0f : found;
      const float fading = exp(highest[row] - base[row]);
      highest[row] = found;
      total[row] *= fading;
      FOR_EACH(i, RUN) { sums[row][i] *= fading; }
    }
    UNROLL_4_ON_GPU for (int i = strand; i < count; i += STRANDS) {
      float values[RUN];
      load_value(a, batch, group, start + i, column, values);
      FOR_EACH(row, ROWS) {
        const float weight = exp(scores[row][i] - base[row]);
        total[row] += weight;
        FOR_EACH(j, RUN) { sums[row][j] += weight * values[j]; }
      }
    }
    start += UNITS;
  } while (start < end);

  FOR_EACH(row, ROWS) {
    FOR_EACH(i, RUN) { strand_sums[strand][row][column + i] = sums[row][i]; }
    if (column == 0) {
      strand_totals[strand][row] = (float2)(highest[row], total[row]);
    }
  }
  meet();
  for (int item = unit; item < (last_row - first_row + 1) * VALUE_SIZE; item += UNITS) {
    const int row = item / VALUE_SIZE;
    const int own_column = item % VALUE_SIZE;
    Softened all = nothing_softened();
    for (int i = 0; i < STRANDS; ++i) {
      all = add_softened(all, strand_totals[i][row], strand_sums[i][row][own_column]);
    }
#if SPLITS_KEYS
    global float* const kept = share_at(
        a.shares, ((long)batch * a.groups + group) * a.rows + first_row + row, a.splits, share);
    kept[2 + own_column] = all.sum;
    if (own_column == 0) {
      vstore2((float2)(all.highest, all.total), 0, kept);
    }
#else
    store_result(a, batch, group, first_row + row, own_column, result_of(all));
#endif
  }
}
