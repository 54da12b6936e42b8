// RMS_NORM, LAYER_NORM and SOFTMAX, with the MAPs before and after. A Row's threads compute it.
//
// Generated: write_run.

TN_KERNEL(normalize, kThreads) {
  begin_kernel();
  Row row(a);
  if (row.index >= a.rows) {
    return;
  }
  row.read();
  const RowStatistics statistics(a, row);
  row.pass<true>([&](long long column, float (&values)[WIDTH]) {
    statistics.apply(a, column, values);
    write_run(a, row.index, column, values);
  });
}
