// What every kernel ends with. Each unit runs the `run_cube` of the kernel's own file, unless its
// cube only fills up the grid's last row.
extern "C" __global__ void CUBE_BOUNDS ENTRY(const Arguments a) {
  if (cube_number() < a.grid_cubes) {
    run_cube(a);
  }
}
