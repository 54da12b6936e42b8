// Attention in f32, by the online softmax. A lane group of LANES invocations keeps ROWS rows, and
// each invocation holds every LANES-th run of a head. The weights of a row are relative to the
// greatest score so far.
#include "lane_groups.glsl"
#include "online_softmax.inl"

const int kRunQuads = RUN / 4;
const int kKeyQuads = (KEY_SIZE + LANES * RUN - 1) / (LANES * RUN) * kRunQuads;
const int kValueQuads = (VALUE_SIZE + LANES * RUN - 1) / (LANES * RUN) * kRunQuads;

vec4 quad_of(float run[RUN], const int quad) {
  return vec4(run[4 * quad], run[4 * quad + 1], run[4 * quad + 2], run[4 * quad + 3]);
}

// The column of a lane's quad.
int column_of(int quad) {
  return (quad / kRunQuads * LANES + invocation_id() % LANES) * RUN + quad % kRunQuads * 4;
}

Rows rows;
vec4 queries[ROWS][kKeyQuads];
VisibleKeys visible[ROWS];
float tops[ROWS];
float totals[ROWS];
vec4 sums[ROWS][kValueQuads];

// The caller fills these for each `attend`, with zeros for keys past the length.
vec4 keys[KEYS][kKeyQuads];
vec4 values[KEYS][kValueQuads];

// The lane group has the places from `first_place` of the tile, and no key from `end` on.
void start_rows(int first_place, int end) {
  [[unroll]] for (int i = 0; i < ROWS; ++i) {
    visible[i] = visible_keys_of(rows, first_place + i);
    visible[i].end = min(visible[i].end, end);
    [[unroll]] for (int quad = 0; quad < kKeyQuads; quad += kRunQuads) {
      float run[RUN];
      load_query(rows.batch, rows.group, visible[i].row, column_of(quad), run);
      [[unroll]] for (int j = 0; j < kRunQuads; ++j) { queries[i][quad + j] = quad_of(run, j); }
    }
    tops[i] = TN_MINUS_INFINITY;
    totals[i] = 0.0;
    [[unroll]] for (int quad = 0; quad < kValueQuads; ++quad) { sums[i][quad] = vec4(0.0); }
  }
}

// Takes in the keys `first`, `first + apart` and so on.
void attend(int first, const int apart) {
  [[unroll]] for (int i = 0; i < ROWS; ++i) {
    float scores[KEYS];
    float top = tops[i];
    [[unroll]] for (int j = 0; j < KEYS; ++j) {
      float product = 0.0;
      [[unroll]] for (int quad = 0; quad < kKeyQuads; ++quad) {
        product += dot(queries[i][quad], keys[j][quad]);
      }
      scores[j] = score_of(rows, visible[i], first + j * apart, lane_group_sum(product, LANES));
      top = max(top, scores[j]);
    }
    float rescale = weight_of(tops[i], top);
    tops[i] = top;
    totals[i] *= rescale;
    [[unroll]] for (int quad = 0; quad < kValueQuads; ++quad) { sums[i][quad] *= rescale; }
    [[unroll]] for (int j = 0; j < KEYS; ++j) {
      float weight = weight_of(scores[j], top);
      totals[i] += weight;
      [[unroll]] for (int quad = 0; quad < kValueQuads; ++quad) {
        sums[i][quad] += weight * values[j][quad];
      }
    }
  }
}
