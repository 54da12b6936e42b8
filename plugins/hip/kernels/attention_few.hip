// Attention for few queries, which streams the cache once.
//
// A workgroup has ROWS rows, and one of a.splits shares of their keys. A lane group of LANES lanes
// takes TURN keys at a time, under a softmax of its own, and each lane has every LANES-th run of
// the columns. In the end the lane groups meet in LDS. If there are several shares, attention_merge
// follows.
#include "attention_shares.inl"
#include "lane_groups.hip"

constexpr int kLaneGroups = WORKGROUP_SIZE / LANES;
constexpr int kLaneGroupColumns = LANES * RUN;
constexpr int kKeyRuns = divide_up(KEY_SIZE, kLaneGroupColumns);
constexpr int kValueRuns = divide_up(VALUE_SIZE, kLaneGroupColumns);

TN_INLINE int own_column(int run) { return (run * LANES + thread_id() % LANES) * RUN; }

struct OnlineSoftmax {
  float highest;
  float total;
  float sums[kValueRuns * RUN];
};

TN_INLINE void add_keys(OnlineSoftmax& running, const float scores[TURN],
                        const float values[TURN][kValueRuns * RUN]) {
  float highest = running.highest;
  FOR(i, TURN) { highest = fmaxf(highest, scores[i]); }
  const float rescale = weight_of(running.highest, highest);
  running.highest = highest;
  running.total *= rescale;
  FOR(j, kValueRuns * RUN) { running.sums[j] *= rescale; }
  FOR(i, TURN) {
    const float weight = weight_of(scores[i], highest);
    running.total += weight;
    FOR(j, kValueRuns * RUN) { running.sums[j] += weight * values[i][j]; }
  }
}

TN_INLINE void finish_row(const Arguments a, const Rows& rows, int row, int share,
                          const OnlineSoftmax& running) {
  __shared__ struct {
    float highest;
    float total;
    float sums[kValueRuns * kLaneGroupColumns];
  } lane_groups[kLaneGroups];
  auto& own = lane_groups[thread_id() / LANES];
  __syncthreads();
  if (thread_id() % LANES == 0) {
    own.highest = running.highest;
    own.total = running.total;
  }
  FOR(j, kValueRuns * RUN) { own.sums[own_column(j / RUN) + j % RUN] = running.sums[j]; }
  __syncthreads();
  for (int column = thread_id(); rows.first + row <= rows.last && column < VALUE_SIZE;
       column += WORKGROUP_SIZE) {
    MERGE_PARTIALS(all, kLaneGroups, lane_groups[each].highest, lane_groups[each].total,
                   lane_groups[each].sums[column]);
    finish_share(a, rows, row, share, column, all);
  }
}

TN_INLINE void run_workgroup(const Arguments a) {
  const Rows rows = rows_of_tile(a, tn_quotient(workgroup_id(), a.splits), ROWS);
  if (is_empty(rows)) {
    return;
  }
  const int share = (int)tn_modulo(workgroup_id(), a.splits);
  const KeyShare own = share_of_keys(a, rows, share, a.splits, kLaneGroups * TURN, 1);

  float queries[ROWS][kKeyRuns * RUN];
  VisibleKeys visible_keys[ROWS];
  OnlineSoftmax running[ROWS];
  FOR(row, ROWS) {
    visible_keys[row] = visible_keys_of(a, rows, row);
    visible_keys[row].end = tn_min(visible_keys[row].end, own.end);
    running[row] = {TN_MINUS_INFINITY, 0.0f, {}};
    FOR(run, kKeyRuns) {
      load_query(a, rows.batch, rows.group, visible_keys[row].row, own_column(run),
                 queries[row] + run * RUN);
    }
  }

  NO_UNROLL for (int start = own.first; start < own.end; start += kLaneGroups * TURN) {
    const int own_key = start + thread_id() / LANES * TURN;
    float keys[TURN][kKeyRuns * RUN];
    float values[TURN][kValueRuns * RUN];
    FOR(i, TURN) {
      const int key = tn_min(own_key + i, own.end - 1);
      FOR(run, kKeyRuns) {
        load_key(a, rows.batch, rows.group, key, own_column(run), keys[i] + run * RUN);
      }
      FOR(run, kValueRuns) {
        load_value(a, rows.batch, rows.group, key, own_column(run), values[i] + run * RUN);
      }
    }
    FOR(row, ROWS) {
      float scores[TURN];
      FOR(i, TURN) {
        float product = 0.0f;
        FOR(j, kKeyRuns * RUN) { product += queries[row][j] * keys[i][j]; }
        scores[i] =
            score_of(a, rows, visible_keys[row], own_key + i, lane_group_sum<LANES>(product));
      }
      add_keys(running[row], scores, values);
    }
  }
  FOR(row, ROWS) { finish_row(a, rows, row, share, running[row]); }
}
