// Each work-item computes one job, which is two sums, for one row. This is the kernel to make fast.
kernel void run(PARAMETERS) {
  const Arguments a = ARGUMENTS;
  const tn_index group = (tn_index)get_group_id(0);
  const tn_index tile = group % a.tiles;
  const tn_index row = group / a.tiles % a.rows;
  const tn_index batch = group / a.tiles / a.rows;
  const int projection = projection_of(a, tile);
  const tn_index job = first_job(a, tile) + (tn_index)get_local_id(0);
  if (job >= jobs_of(a, projection)) {
    return;
  }
  tn_term sums[2] = {0, 0};
  for (tn_index k = 0; k < a.depth; k += RUN) {
    tn_term left[RUN];
    tn_term weights[RUN];
    load_left(a, batch, row, k, left);
    TN_UNROLL for (int side = 0; side < 2; ++side) {
      load_weights(a, projection, side, batch, job, k, weights);
      TN_UNROLL for (int i = 0; i < RUN; ++i) { sums[side] += left[i] * weights[i]; }
    }
  }
  finish_job(a, projection, batch, row, job, sums[0], sums[1]);
}
