// A cube's work in a convolution. Neighbouring cubes have the same rows, and so share their input.

TN_STRUCT(WindowTile) {
  tn_index first_row;
  int group;
  int first_filter;  // in its group
  int split;
  int first_step;
  int end_step;
};

TN_INLINE WindowTile tile_of(TN_PARAMETERS tn_index cube, int step_depth) {
  const int filter_tiles = (a.filters + TILE_FILTERS - 1) / TILE_FILTERS;
  const int steps = (a.depth + step_depth - 1) / step_depth;
  const int share = (steps + a.splits - 1) / a.splits;
  WindowTile tile;
  tile.first_filter = TN_CAST(int, tn_modulo(cube, filter_tiles)) * TILE_FILTERS;
  tn_index rest = tn_quotient(cube, filter_tiles);
  tile.split = TN_CAST(int, tn_modulo(rest, a.splits));
  rest = tn_quotient(rest, a.splits);
  tile.group = TN_CAST(int, tn_modulo(rest, a.groups));
  tile.first_row = tn_quotient(rest, a.groups) * TILE_ROWS;
  tile.first_step = tn_min(tile.split * share, steps);
  tile.end_step = tn_min(tile.first_step + share, steps);
  return tile;
}

// A place along the depth.
TN_STRUCT(Depth) {
  int tap;
  int channel;
};

TN_INLINE Depth depth_at(TN_PARAMETERS int k) {
  const int tap = TN_CAST(int, TN_CAST(tn_uint, k) / TN_CAST(tn_uint, tn_max(a.channels, 1)));
  const Depth at = {tap, k - tap * a.channels};
  return at;
}

// The sums of a tile's row, from a filter of the tile on. A place past the last row or filter reads
// as the last does, so that no branch stands between the loads of several runs.
#define results_at(tile, row, number, sums)                                                       \
  results_of(TN_ARGUMENTS tn_min(tile.first_row + (row), a.rows - 1),                             \
             tile.group* a.filters + tn_min(tile.first_filter + (number), a.filters - RUN_WIDTH), \
             sums)

#define store_at(tile, row, number, results)                                         \
  if (tile.first_row + (row) < a.rows && tile.first_filter + (number) < a.filters) { \
    store_results(TN_ARGUMENTS tile.split, tile.first_row + (row),                   \
                  tile.group * a.filters + tile.first_filter + (number), results);   \
  }
