// ATTENTION of many queries in f32. A workgroup keeps TILE_KEYS keys and values in shared memory,
// and each of its lane groups takes them all into its own ROWS rows.
#include "attention_lanes.glsl"

const int kTileRows = WORKGROUP_SIZE / LANES * ROWS;

shared vec4 key_tile[TILE_KEYS][kKeyQuads * LANES];
shared vec4 value_tile[TILE_KEYS][kValueQuads * LANES];

// A key past the end is not seen, and the last one that is stands in for it.
void keep_tiles(int start, int end) {
  float run[RUN];
  for (int item = invocation_id(); item < TILE_KEYS * kKeyQuads * LANES; item += WORKGROUP_SIZE) {
    int key = item / (kKeyQuads * LANES);
    int quad = item % (kKeyQuads * LANES);
    load_key(rows.batch, rows.group, min(start + key, end - 1), quad * 4, run);
    key_tile[key][quad] = quad_of(run, 0);
  }
  for (int item = invocation_id(); item < TILE_KEYS * kValueQuads * LANES; item += WORKGROUP_SIZE) {
    int key = item / (kValueQuads * LANES);
    int quad = item % (kValueQuads * LANES);
    load_value(rows.batch, rows.group, min(start + key, end - 1), quad * 4, run);
    value_tile[key][quad] = quad_of(run, 0);
  }
}

void main() {
  tn_index workgroup = tn_index(workgroup_id());
  rows = rows_across_groups(workgroup, a.heads, kTileRows);
  if (is_empty(rows)) {
    return;
  }
  int place = invocation_id() / LANES * ROWS;
  int end = end_key(rows, rows.last);
  start_rows(place, end);

  for (int start = first_key(rows, rows.first); start < end; start += TILE_KEYS) {
    keep_tiles(start, end);
    barrier();
    [[dont_unroll]] for (int key = 0; key < min(TILE_KEYS, end - start); key += KEYS) {
      [[unroll]] for (int j = 0; j < KEYS; ++j) {
        [[unroll]] for (int quad = 0; quad < kKeyQuads; ++quad) {
          keys[j][quad] = key_tile[key + j][column_of(quad) / 4];
        }
        [[unroll]] for (int quad = 0; quad < kValueQuads; ++quad) {
          values[j][quad] = value_tile[key + j][column_of(quad) / 4];
        }
      }
      attend(start + key, 1);
    }
    barrier();
  }

  barrier();  // with no keys too, each query has been read before any result is stored
  [[unroll]] for (int i = 0; i < ROWS; ++i) {
    totals[i] = with_sink(rows.group, visible[i].row, tops[i], totals[i]);
    [[unroll]] for (int quad = 0; quad < kValueQuads; ++quad) {
      [[dont_unroll]] for (int j = 0; j < 4; ++j) {
        if (rows.first + place + i <= rows.last && column_of(quad) + j < VALUE_SIZE) {
          store_mean(rows, place + i, column_of(quad) + j, sums[i][quad][j], totals[i]);
        }
      }
    }
  }
}
