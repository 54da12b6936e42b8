// The end of a matmul whose depth was split. A unit adds the parts of one job of one row.

TN_INLINE void run_unit(TN_PARAMETERS tn_index cube, int unit) {
  if (unit >= a.count - cube * UNITS) {
    return;
  }
  const tn_index place = tn_modulo(cube * UNITS + unit, a.tiles * TN_TILE_JOBS);
  const tn_index line = tn_quotient(cube * UNITS + unit, a.tiles * TN_TILE_JOBS);
  const tn_index batch = tn_quotient(line, a.rows);
  const tn_index row = tn_modulo(line, a.rows);
  const int projection = projection_of(TN_ARGUMENTS place / TN_TILE_JOBS);
  const tn_index job = first_job(TN_ARGUMENTS place / TN_TILE_JOBS) + place % TN_TILE_JOBS;
  if (job >= jobs_of(TN_ARGUMENTS projection)) {
    return;
  }
  tn_term first = TN_CAST(tn_term, 0);
  tn_term second = TN_CAST(tn_term, 0);
  TN_UNROLL_LOADS(4) for (int split = 0; split < SPLITS; ++split) {
    const tn_words2 both = tn_load_words2(part_at(batch, split, row, place));
    first += decode_sum(both.x);
    second += decode_sum(both.y);
  }
  finish_job(TN_ARGUMENTS projection, batch, row, job, first, second);
}

#include "each_unit"
