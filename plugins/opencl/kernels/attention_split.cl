// Attention for few queries. A work-group has ROWS rows of a group, and one of a.splits shares of
// the keys that they see.
//
// It takes WORK_GROUP_SIZE keys at a time, and each work-item scores one. Then a lane group of
// COLUMN_LANES work-items, each with RUN columns, adds the values of every LANE_GROUPS-th key under
// a running maximum of its own. In the end the lane groups' sums meet in local memory. With several
// shares, attention_merge follows.
#include "attention_shares.inl"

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
  const int share = (int)tn_modulo(work_group_id(), a.splits);
  const Rows rows = rows_of_tile(a, tn_quotient(work_group_id(), a.splits), ROWS);
  if (is_empty(rows)) {
    return;
  }
  const KeyShare own = share_of_keys(a, rows, share, a.splits, 16, 1);

  for (int item = work_item; item < ROWS * KEY_RUNS; item += WORK_GROUP_SIZE) {
    const int run = item % KEY_RUNS;
    float values[RUN];
    load_query(a, rows.batch, rows.group, min(rows.first + item / KEY_RUNS, rows.last), run * RUN,
               values);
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

  int start = own.first;
  do {
    meet();
    const int key = start + work_item;
    if (key < own.end) {
      float4 products[ROWS];
      FOR_EACH(row, ROWS) { products[row] = 0.0f; }
      UNROLL_8_ON_GPU for (int run = 0; run < KEY_RUNS; ++run) {
        float values[RUN];
        load_key(a, rows.batch, rows.group, key, run * RUN, values);
        FOR_EACH(row, ROWS) {
          FOR_EACH(i, RUN / 4) {
            products[row] += queries[row][run * (RUN / 4) + i] * vload4(i, values);
          }
        }
      }
      FOR_EACH(row, ROWS) {
        const float product = products[row].x + products[row].y + products[row].z + products[row].w;
        scores[row][work_item] = score_of(a, rows, visible_keys_of(a, rows, row), key, product);
      }
    }
    meet();

    const int count = min(own.end - start, WORK_GROUP_SIZE);
    FOR_EACH(row, ROWS) {
      float found = highest[row];
      for (int i = lane_group; i < count; i += LANE_GROUPS) {
        found = fmax(found, scores[row][i]);
      }
      const float rescale = weight_of(highest[row], found);
      highest[row] = found;
      total[row] *= rescale;
      FOR_EACH(i, RUN) { sums[row][i] *= rescale; }
    }
    UNROLL_4_ON_GPU for (int i = lane_group; i < count; i += LANE_GROUPS) {
      float values[RUN];
      load_value(a, rows.batch, rows.group, start + i, column, values);
      FOR_EACH(row, ROWS) {
        const float weight = weight_of(scores[row][i], highest[row]);
        total[row] += weight;
        FOR_EACH(j, RUN) { sums[row][j] += weight * values[j]; }
      }
    }
    start += WORK_GROUP_SIZE;
  } while (start < own.end);

  FOR_EACH(row, ROWS) {
    FOR_EACH(i, RUN) { lane_group_sums[lane_group][row][column + i] = sums[row][i]; }
    if (column == 0) {
      lane_group_totals[lane_group][row] = (float2)(highest[row], total[row]);
    }
  }
  meet();
  for (int item = work_item; item < (rows.last - rows.first + 1) * VALUE_SIZE;
       item += WORK_GROUP_SIZE) {
    const int row = item / VALUE_SIZE;
    const int own_column = item % VALUE_SIZE;
    MERGE_PARTIALS(all, LANE_GROUPS, lane_group_totals[each][row].x, lane_group_totals[each][row].y,
                   lane_group_sums[each][row][own_column]);
    finish_share(a, rows, row, share, own_column, all);
  }
}
