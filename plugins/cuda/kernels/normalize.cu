// RMS_NORM, LAYER_NORM and SOFTMAX, with the MAPs before and after. A Row's threads compute it.
//
// Generated: store_row.

TN_KERNEL(normalize, kThreads) {
  begin_kernel();
  Row row(a);
  if (row.index >= a.rows) {
    return;
  }
  row.read();
  const RowStatistics statistics(a, row);
  row.pass<true>([&](long long column, float (&values)[kWidth]) {
    statistics.apply(a, column, values);
    store_row(a, row.index, column, values);
  });
}
