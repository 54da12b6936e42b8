// Attention in f32, by the online softmax. A lane group of LANES invocations keeps ROWS rows, and
// each invocation holds every LANES-th run of a head. The weights of a row are relative to the
// greatest score so far.
#include "lane_groups.glsl"

const int kRunQuads = RUN / 4;
const int kKeyQuads = (KEY_SIZE + LANES * RUN - 1) / (LANES * RUN) * kRunQuads;
const int kValueQuads = (VALUE_SIZE + LANES * RUN - 1) / (LANES * RUN) * kRunQuads;

// The column of a lane's quad.
int column_of(int quad) {
  return (quad / kRunQuads * LANES + invocation_id() % LANES) * RUN + quad % kRunQuads * 4;
}

vec4 quad_of(float run[RUN], const int quad) {
  return vec4(run[4 * quad], run[4 * quad + 1], run[4 * quad + 2], run[4 * quad + 3]);
}

vec4 queries[ROWS][kKeyQuads];
ivec2 visible[ROWS];  // the first key, and the end
float tops[ROWS];
float totals[ROWS];
vec4 sums[ROWS][kValueQuads];

// The caller fills these for each `attend`, with zeros for keys past the length.
vec4 keys[KEYS][kKeyQuads];
vec4 values[KEYS][kValueQuads];

// What scores are taken relative to, so that a row that has seen nothing has no NaN.
float base_of(float top) { return top == NEGATIVE_INFINITY ? 0.0 : top; }

void start_rows(tn_index batch, int group, int first_row, int length) {
  [[unroll]] for (int i = 0; i < ROWS; ++i) {
    int row = min(first_row + i, a.rows - 1);
    [[unroll]] for (int quad = 0; quad < kKeyQuads; quad += kRunQuads) {
      float run[RUN];
      load_query(batch, group, row, column_of(quad), run);
      [[unroll]] for (int j = 0; j < kRunQuads; ++j) { queries[i][quad + j] = quad_of(run, j); }
    }
    visible[i] = ivec2(first_key(length, row), end_key(length, row));
    tops[i] = NEGATIVE_INFINITY;
    totals[i] = 0.0;
    [[unroll]] for (int quad = 0; quad < kValueQuads; ++quad) { sums[i][quad] = vec4(0.0); }
  }
}

// Takes in the keys `first`, `first + apart` and so on, as far as they lie before `end`.
void attend(tn_index batch, int group, int first_row, int first, const int apart, int end) {
  [[unroll]] for (int i = 0; i < ROWS; ++i) {
    float scores[KEYS];
    float top = tops[i];
    [[unroll]] for (int j = 0; j < KEYS; ++j) {
      float product = 0.0;
      [[unroll]] for (int quad = 0; quad < kKeyQuads; ++quad) {
        product += dot(queries[i][quad], keys[j][quad]);
      }
      product = lane_group_sum(product, LANES);
      int key = first + j * apart;
      scores[j] = NEGATIVE_INFINITY;
      if (key >= visible[i].x && key < min(visible[i].y, end)) {
        scores[j] = product * a.scale + mask_of(batch, group, min(first_row + i, a.rows - 1), key);
      }
      top = max(top, scores[j]);
    }
    float rescale = exp(tops[i] - base_of(top));
    tops[i] = top;
    totals[i] *= rescale;
    [[unroll]] for (int quad = 0; quad < kValueQuads; ++quad) { sums[i][quad] *= rescale; }
    [[unroll]] for (int j = 0; j < KEYS; ++j) {
      float weight = exp(scores[j] - base_of(top));
      totals[i] += weight;
      [[unroll]] for (int quad = 0; quad < kValueQuads; ++quad) {
        sums[i][quad] += weight * values[j][quad];
      }
    }
  }
}

float normalized(float sum, float total) {
  return floatBitsToUint(total) == 0u ? 0.0 : sum / total;
}
