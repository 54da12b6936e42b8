// ATTENTION of many queries in f32. A workgroup keeps TILE_KEYS keys and values in shared memory,
// and each of its lane groups takes them all into its own ROWS rows.
#include "online_softmax.glsl"

const int kTileRows = WORKGROUP_SIZE / LANES * ROWS;

shared vec4 key_tile[TILE_KEYS][kKeyQuads * LANES];
shared vec4 value_tile[TILE_KEYS][kValueQuads * LANES];

// A key past the end is not seen, and the last one that is stands in for it.
void keep_tiles(tn_index batch, int group, int start, int end) {
  float run[RUN];
  for (int item = invocation_id(); item < TILE_KEYS * kKeyQuads * LANES; item += WORKGROUP_SIZE) {
    int key = item / (kKeyQuads * LANES);
    int quad = item % (kKeyQuads * LANES);
    load_key(batch, group, min(start + key, end - 1), quad * 4, run);
    key_tile[key][quad] = quad_of(run, 0);
  }
  for (int item = invocation_id(); item < TILE_KEYS * kValueQuads * LANES; item += WORKGROUP_SIZE) {
    int key = item / (kValueQuads * LANES);
    int quad = item % (kValueQuads * LANES);
    load_value(batch, group, min(start + key, end - 1), quad * 4, run);
    value_tile[key][quad] = quad_of(run, 0);
  }
}

void main() {
  // Causal rows that come late see the most keys, so they start first.
  tn_index workgroup = tn_index(workgroup_id());
  int tile_row = ((a.rows - 1) / kTileRows - int(workgroup / a.heads)) * kTileRows;
  int group = int(workgroup % a.heads % a.groups);
  tn_index batch = workgroup % a.heads / a.groups;
  int first_row = tile_row + invocation_id() / LANES * ROWS;
  int length = length_of(batch);
  int end = end_key(length, min(tile_row + kTileRows, a.rows) - 1);
  start_rows(batch, group, first_row, length);

  for (int start = first_key(length, tile_row); start < end; start += TILE_KEYS) {
    keep_tiles(batch, group, start, end);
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
      attend(batch, group, first_row, start + key, 1, end);
    }
    barrier();
  }

  barrier();  // with no keys too, each query has been read before any result is stored
  [[unroll]] for (int i = 0; i < ROWS; ++i) {
    [[unroll]] for (int quad = 0; quad < kValueQuads; ++quad) {
      [[dont_unroll]] for (int j = 0; j < 4; ++j) {
        if (first_row + i < a.rows && column_of(quad) + j < VALUE_SIZE) {
          store_result(batch, group, first_row + i, column_of(quad) + j,
                       normalized(sums[i][quad][j], totals[i]));
        }
      }
    }
  }
}
