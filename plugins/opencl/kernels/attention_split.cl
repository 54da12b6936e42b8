// Attention for few queries. A work-group has ROWS rows of a group, and one of a.splits shares of
// the keys that they see.
//
// It takes WORK_GROUP_SIZE keys at a time, and each work-item scores one. Then a lane group of
// COLUMN_LANES work-items, each with RUN columns, adds the values of every LANE_GROUPS-th key under
// a running maximum of its own. In the end the lane groups' sums meet in local memory. With several
// shares, attention_merge follows.
#include "online_softmax.cl"

#define KEY_RUNS ((KEY_SIZE + RUN - 1) / RUN)
#define LANE_GROUPS (WORK_GROUP_SIZE / COLUMN_LANES)
#define KEPT_COLUMNS (COLUMN_LANES * RUN)

KERNEL tenon_attention_split(ARGUMENT_LIST) {
  const Arguments a = ARGUMENT_VALUES;
  local float4 queries[ROWS][KEY_RUNS * RUN / 4];
  local float scores[ROWS][WORK_GROUP_SIZE];
  local float lane_group_sums[LANE_GROUPS][ROWS][KEPT_COLUMNS];
  local float2 lane_group_totals[LANE_GROUPS][ROWS];

  const int work_item = local_id();
  const int row_tiles = (a.rows + ROWS - 1) / ROWS;
  const int share = (int)tn_modulo(work_group_id(), a.splits);
  const tn_index tile = tn_quotient(work_group_id(), a.splits);
  const int first_row = (int)tn_modulo(tile, row_tiles) * ROWS;
  const int group = (int)tn_modulo(tn_quotient(tile, row_tiles), a.groups);
  const tn_index batch = tn_quotient(tn_quotient(tile, row_tiles), a.groups);
  const int last_row = min(first_row + ROWS, a.rows) - 1;

  const int keys = length_of(a, batch);
  const int first_seen = first_key(a, keys, first_row);
  const int seen = max(end_key(a, keys, last_row) - first_seen, 0);
  const int share_size = ((seen + a.splits - 1) / a.splits + 15) & -16;
  const int end = first_seen + min((share + 1) * share_size, seen);

  for (int item = work_item; item < ROWS * KEY_RUNS; item += WORK_GROUP_SIZE) {
    const int run = item % KEY_RUNS;
    float values[RUN];
    load_query(a, batch, group, min(first_row + item / KEY_RUNS, last_row), run * RUN, values);
    FOR_EACH(i, RUN / 4) { queries[item / KEY_RUNS][run * (RUN / 4) + i] = vload4(i, values); }
  }

  const int lane_group = work_item / COLUMN_LANES;
  const int column = work_item % COLUMN_LANES * RUN;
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
    const int key = start + work_item;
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
        scores[row][work_item] = key >= first_key(a, keys, own) && key < end_key(a, keys, own)
                                     ? product * a.scale + mask_of(a, batch, group, own, key)
                                     : -INFINITY;
      }
    }
    meet();

    const int count = min(end - start, WORK_GROUP_SIZE);
    float base[ROWS];
    FOR_EACH(row, ROWS) {
      float found = highest[row];
      for (int i = lane_group; i < count; i += LANE_GROUPS) {
        found = fmax(found, scores[row][i]);
      }
      base[row] = found == -INFINITY ? 0.0f : found;
      const float rescale = exp(highest[row] - base[row]);
      highest[row] = found;
      total[row] *= rescale;
      FOR_EACH(i, RUN) { sums[row][i] *= rescale; }
    }
    UNROLL_4_ON_GPU for (int i = lane_group; i < count; i += LANE_GROUPS) {
      float values[RUN];
      load_value(a, batch, group, start + i, column, values);
      FOR_EACH(row, ROWS) {
        const float weight = exp(scores[row][i] - base[row]);
        total[row] += weight;
        FOR_EACH(j, RUN) { sums[row][j] += weight * values[j]; }
      }
    }
    start += WORK_GROUP_SIZE;
  } while (start < end);

  FOR_EACH(row, ROWS) {
    FOR_EACH(i, RUN) { lane_group_sums[lane_group][row][column + i] = sums[row][i]; }
    if (column == 0) {
      lane_group_totals[lane_group][row] = (float2)(highest[row], total[row]);
    }
  }
  meet();
  for (int item = work_item; item < (last_row - first_row + 1) * VALUE_SIZE;
       item += WORK_GROUP_SIZE) {
    const int row = item / VALUE_SIZE;
    const int own_column = item % VALUE_SIZE;
    OnlineSoftmax all = empty_softmax();
    for (int i = 0; i < LANE_GROUPS; ++i) {
      all = merge_softmax(all, lane_group_totals[i][row], lane_group_sums[i][row][own_column]);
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
