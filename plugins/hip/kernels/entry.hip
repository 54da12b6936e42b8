// What every kernel ends with. Each thread runs the `run_workgroup` of the kernel's own file,
// unless its workgroup only fills up the grid's last row.
extern "C" __global__ void TN_LAUNCH_BOUNDS ENTRY(const Arguments a) {
  if (cube_number() < a.grid_workgroups) {
    run_workgroup(a);
  }
}
