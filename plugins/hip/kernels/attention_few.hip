// Attention for few queries, which streams the cache once.
//
// A cube has ROWS rows, and one of a.splits shares of their keys. A team of LANES lanes takes TURN
// keys at a time, under a softmax of its own, and each lane has every LANES-th run of the columns.
// In the end the teams meet in LDS. If there are several shares, attention_merge follows.
#include "running.hip"
#include "team.hip"

constexpr int kTeams = UNITS / LANES;
constexpr int kTeamColumns = LANES * RUN;
constexpr int kKeyRuns = divide_up(KEY_SIZE, kTeamColumns);
constexpr int kValueRuns = divide_up(VALUE_SIZE, kTeamColumns);

TN_INLINE int own_column(int run) { return (run * LANES + unit_number() % LANES) * RUN; }

struct Running {
  float highest;
  float total;
  float sums[kValueRuns * RUN];
};

TN_INLINE void add_keys(Running& running, const float scores[TURN],
                        const float values[TURN][kValueRuns * RUN]) {
  float highest = running.highest;
  FOR(i, TURN) { highest = fmaxf(highest, scores[i]); }
  const float fading = weight_of(running.highest, highest);
  running.highest = highest;
  running.total *= fading;
  FOR(j, kValueRuns * RUN) { running.sums[j] *= fading; }
  FOR(i, TURN) {
    const float weight = weight_of(scores[i], highest);
    running.total += weight;
    FOR(j, kValueRuns * RUN) { running.sums[j] += weight * values[i][j]; }
  }
}

TN_INLINE void finish_row(const Arguments a, const Rows& rows, int row, int share,
                          const Running& running) {
  __shared__ struct {
    float highest;
    float total;
    float sums[kValueRuns * kTeamColumns];
  } teams[kTeams];
  auto& own = teams[unit_number() / LANES];
  __syncthreads();
  if (unit_number() % LANES == 0) {
    own.highest = running.highest;
    own.total = running.total;
  }
  FOR(j, kValueRuns * RUN) { own.sums[own_column(j / RUN) + j % RUN] = running.sums[j]; }
  __syncthreads();
  for (int column = unit_number(); row <= rows.last && column < VALUE_SIZE; column += UNITS) {
    const Partial all = merged(kTeams, [&](int i) {
      return Partial{teams[i].highest, teams[i].total, teams[i].sums[column]};
    });
#if HAS_SHARES
    const tn_long number = ((tn_long)rows.batch * a.groups + rows.group) * a.rows + row;
    ((Partial*)a.shares)[(number * a.splits + share) * VALUE_SIZE + column] = all;
#else
    store_result(a, rows.batch, rows.group, row, column, mean_of(all.sum, all.total));
#endif
  }
}

TN_INLINE void run_cube(const Arguments a) {
  const Rows rows = rows_of_tile<ROWS>(a, tn_quotient(cube_number(), a.splits));
  const int share = (int)tn_modulo(cube_number(), a.splits);
  const int first_seen = first_key(a, rows.keys, rows.first);
  const int seen = greater(end_key(a, rows.keys, rows.last) - first_seen, 0);
  const int share_keys = divide_up(divide_up(seen, a.splits), kTeams * TURN) * kTeams * TURN;
  const int end = first_seen + lesser((share + 1) * share_keys, seen);

  float queries[ROWS][kKeyRuns * RUN];
  Sight sights[ROWS];
  Running running[ROWS];
  FOR(row, ROWS) {
    sights[row] = sight_of(a, rows, row, end);
    running[row] = {MINUS_INFINITY, 0.0f, {}};
    FOR(run, kKeyRuns) {
      load_query(a, rows.batch, rows.group, sights[row].row, own_column(run),
                 queries[row] + run * RUN);
    }
  }

  NO_UNROLL for (int start = first_seen + share * share_keys; start < end; start += kTeams * TURN) {
    const int own_key = start + unit_number() / LANES * TURN;
    float keys[TURN][kKeyRuns * RUN];
    float values[TURN][kValueRuns * RUN];
    FOR(i, TURN) {
      const int key = lesser(own_key + i, end - 1);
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
        scores[i] = score_of(a, rows, sights[row], own_key + i, team_sum<LANES>(product));
      }
      add_keys(running[row], scores, values);
    }
  }
  FOR(row, ROWS) { finish_row(a, rows, rows.first + row, share, running[row]); }
}
