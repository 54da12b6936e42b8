// Where a work-group of a tiled matmul works: TILE_ROWS rows by TILE_JOBS jobs. Its weights are
// SLOTS rows: first side 0 of each job, and then side 1.
#define SLOTS (2 * TILE_JOBS)

// Neighbouring work-groups fill a band of so many tiles of rows, column by column, so that the
// work-groups which run together share both their sides in the cache.
#define BAND 8

typedef struct {
  int projection;
  tn_index batch;
  tn_index first_row;
  tn_index column;  // among the tiles of a row
  tn_index first_job;
  int split;  // of the depth
} Tile;

TN_INLINE Tile own_tile(const Arguments a) {
  const tn_index group = tn_quotient(work_group_id(), SPLITS);
  const tn_index row_tiles = (a.rows + TILE_ROWS - 1) / TILE_ROWS;
  const tn_index number = tn_modulo(group, row_tiles * a.tiles);
  const tn_index band_start = tn_quotient(number / BAND, a.tiles) * BAND;
  const tn_index height = tn_min(row_tiles - band_start, BAND);
  const tn_index in_band = number - band_start * a.tiles;
  const tn_index column = tn_quotient(in_band, height);
  const Tile tile = {projection_of(a, column),
                     tn_quotient(group, row_tiles * a.tiles),
                     (band_start + tn_modulo(in_band, height)) * TILE_ROWS,
                     column,
                     first_job(a, column),
                     (int)tn_modulo(work_group_id(), SPLITS)};
  return tile;
}

TN_INLINE void finish_in_tile(const Arguments a, Tile tile, int row, int job, tn_term first,
                              tn_term second) {
  if (tile.first_row + row < a.rows && tile.first_job + job < jobs_of(a, tile.projection)) {
    finish_split(a, tile.split, tile.batch, tile.first_row + row, tile.column, job, first, second);
  }
}
