// Adds the sums that the splits of matmul_matrices have left, in order, and runs the epilogue. An
// invocation takes one job of one row.
#include "lane_groups.glsl"

void main() {
  tn_index item = tn_index(workgroup_id()) * WORKGROUP_SIZE + invocation_id();
  tn_index row_jobs = a.tiles * TN_TILE_JOBS;
  tn_index batch = item / row_jobs / a.rows;
  tn_index row = item / row_jobs % a.rows;
  tn_index tile = item % row_jobs / TN_TILE_JOBS;
  tn_index job = first_job(tile) + item % TN_TILE_JOBS;
  int projection = projection_of(tile);
  if (batch >= a.batches || job >= jobs_of(projection)) {
    return;
  }
  vec2 sums = vec2(0.0);
  for (int split = 0; split < a.splits; ++split) {
    int64_t number = int64_t(batch * a.splits + split) * a.rows + row;
    sums += uintBitsToFloat(tn_load_words2(a.parts + (number * row_jobs + item % row_jobs) * 8));
  }
  finish_job(projection, batch, row, job, sums.x, sums.y);
}
