// ATTENTION of many queries over an f16 cache, on cooperative matrices.
//
// A workgroup keeps TILE_KEYS keys and values in shared memory. Each subgroup has M rows, whose
// queries and sums stay in matrices. Nothing says which invocation holds which element of a matrix,
// so scores pass through shared memory to the kLanes invocations that share a row, and their
// weights come back that way. With SPLITS_KEYS a workgroup has only a share of its rows' keys.
#include "attention_shares.inl"
#include "halves.glsl"
#include "lane_groups.glsl"
#include "matrices.glsl"

const int kLanes = SUBGROUP_SIZE / M;
const int kKeySteps = (KEY_SIZE + K - 1) / K;
const int kValueSteps = (VALUE_SIZE + N - 1) / N;
const int kKeyOctets = kKeySteps * K / 8;
const int kValueOctets = kValueSteps * N / 8;
const int kOwnOctets = TILE_KEYS / 8 / kLanes;  // of a row's scores

// Strides count 16 bytes. They are odd, so that rows start in different banks.
const int kKeyStride = kKeyOctets | 1;
const int kValueStride = kValueOctets | 1;
const int kScoreStride = TILE_KEYS / 4 + 1;
const int kWeightStride = TILE_KEYS / 8 + 1;
const int kValueStart = TILE_KEYS * kKeyStride;
const int kCacheOctets = kValueStart + TILE_KEYS * kValueStride;
const int kQueryOctets = ROWS * kKeyStride;

// First the queries; from then on the keys, and after them the values.
shared uvec4 tiles[kCacheOctets > kQueryOctets ? kCacheOctets : kQueryOctets];
shared vec4 scores[ROWS * kScoreStride];
shared uvec4 weights[ROWS * kWeightStride];
shared vec2 row_weights[ROWS];  // the top and the total

Rows rows;
int split;
int subgroup_row;  // within the tile, as is the next
int own_row;
int part;  // of the row

LeftMatrix queries[kKeySteps];
SumMatrix sums[kValueSteps];

vec4 quad_of(float run[RUN], const int quad) {
  return vec4(run[4 * quad], run[4 * quad + 1], run[4 * quad + 2], run[4 * quad + 3]);
}

uvec4 rounded(float run[RUN], float factor) {
  return uvec4(to_halves(quad_of(run, 0) * factor), to_halves(quad_of(run, 1) * factor));
}

float row_maximum(float value) {
  [[unroll]] for (int gap = M; gap < SUBGROUP_SIZE; gap *= 2) {
    value = max(value, exchange(value, gap));
  }
  return value;
}

// Returns what undoes the power of two that the row is rounded under.
float take_queries(int row) {
  float run[RUN];
  float peak = 0.0;
  for (int octet = part; octet < kKeyOctets; octet += kLanes) {
    load_query(rows.batch, rows.group, row, octet * 8, run);
    peak = peak_with(peak_with(peak, quad_of(run, 0)), quad_of(run, 1));
  }
  int exponent = exponent_for(row_maximum(peak));
  for (int octet = part; octet < kKeyOctets; octet += kLanes) {
    load_query(rows.batch, rows.group, row, octet * 8, run);
    tiles[own_row * kKeyStride + octet] = rounded(run, power_of_two(exponent));
  }
  subgroup_barrier();
  [[unroll]] for (int i = 0; i < kKeySteps; ++i) {
    coopMatLoad(queries[i], tiles, subgroup_row * kKeyStride + i * (K / 8), kKeyStride, BY_ROWS);
  }
  return power_of_two(-exponent);
}

// A key past the end is not seen, and the last one that is stands in for it.
void keep_tiles(int start, int end) {
  float run[RUN];
  for (int item = invocation_id(); item < TILE_KEYS * kKeyOctets; item += WORKGROUP_SIZE) {
    int key = item / kKeyOctets;
    load_key(rows.batch, rows.group, min(start + key, end - 1), item % kKeyOctets * 8, run);
    tiles[key * kKeyStride + item % kKeyOctets] = rounded(run, 1.0);
  }
  for (int item = invocation_id(); item < TILE_KEYS * kValueOctets; item += WORKGROUP_SIZE) {
    int key = item / kValueOctets;
    load_value(rows.batch, rows.group, min(start + key, end - 1), item % kValueOctets * 8, run);
    tiles[kValueStart + key * kValueStride + item % kValueOctets] = rounded(run, 1.0);
  }
}

void score_keys() {
  for (int key = 0; key < TILE_KEYS; key += N) {
    SumMatrix products = SumMatrix(0.0);
    [[unroll]] for (int i = 0; i < kKeySteps; ++i) {
      RightMatrix keys;
      coopMatLoad(keys, tiles, key * kKeyStride + i * (K / 8), kKeyStride, BY_COLUMNS);
      products = coopMatMulAdd(queries[i], keys, products);
    }
    coopMatStore(products, scores, subgroup_row * kScoreStride + key / 4, kScoreStride, BY_ROWS);
  }
  subgroup_barrier();
}

// Multiplies each row of the sums by its factor, through a matrix that repeats those.
// Its barriers also let the subgroup see the weights that were written before.
void scale_sums(float factor) {
  subgroup_barrier();
  for (int quad = part; quad < N / 4; quad += kLanes) {
    scores[own_row * kScoreStride + quad] = vec4(factor);
  }
  subgroup_barrier();
  if (subgroupAny(factor != 1.0)) {
    SumMatrix factors;
    coopMatLoad(factors, scores, subgroup_row * kScoreStride, kScoreStride, BY_ROWS);
    [[unroll]] for (int i = 0; i < kValueSteps; ++i) { sums[i] = sums[i] * factors; }
  }
}

void add_values() {
  for (int key = 0; key < TILE_KEYS; key += K) {
    LeftMatrix left;
    coopMatLoad(left, weights, subgroup_row * kWeightStride + key / 8, kWeightStride, BY_ROWS);
    [[unroll]] for (int i = 0; i < kValueSteps; ++i) {
      RightMatrix values;
      coopMatLoad(values, tiles, kValueStart + key * kValueStride + i * (N / 8), kValueStride,
                  BY_ROWS);
      sums[i] = coopMatMulAdd(left, values, sums[i]);
    }
  }
}

void store_sums() {
  [[dont_unroll]] for (int own = 0; own < kValueSteps; ++own) {
    subgroup_barrier();
    [[unroll]] for (int i = 0; i < kValueSteps; ++i) {
      if (i == own) {
        coopMatStore(sums[i], scores, subgroup_row * kScoreStride, kScoreStride, BY_ROWS);
      }
    }
    subgroup_barrier();
    for (int item = int(gl_SubgroupInvocationID); item < M * N; item += SUBGROUP_SIZE) {
      int row = subgroup_row + item / N;
      int column = own * N + item % N;
      if (rows.first + row <= rows.last && column < VALUE_SIZE) {
        float sum = scores[row * kScoreStride + item % N / 4][item % 4];
        finish_share(rows, row, split, column,
                     Partial(row_weights[row].x, row_weights[row].y, sum));
      }
    }
  }
}

void main() {
  tn_index workgroup = tn_index(workgroup_id()) / a.splits;
  split = int(tn_index(workgroup_id()) % a.splits);
  rows = rows_across_groups(workgroup, a.heads, ROWS);
  if (is_empty(rows)) {
    return;
  }
  subgroup_row = int(gl_SubgroupID) * M;
  own_row = subgroup_row + int(gl_SubgroupInvocationID) % M;
  part = int(gl_SubgroupInvocationID) / M;

  VisibleKeys visible = visible_keys_of(rows, own_row);
  KeyShare share = share_of_keys(rows, split, a.splits, TILE_KEYS, a.least_keys);
  float scale = take_queries(visible.row) * a.scale;
  float top = TN_MINUS_INFINITY;
  float total = 0.0;  // of this invocation's keys
  [[unroll]] for (int i = 0; i < kValueSteps; ++i) { sums[i] = SumMatrix(0.0); }

  for (int start = share.first; start < share.end; start += TILE_KEYS) {
    barrier();
    keep_tiles(start, share.end);
    barrier();
    score_keys();
    vec4 own[2 * kOwnOctets];
    float highest = top;
    [[unroll]] for (int i = 0; i < 2 * kOwnOctets; ++i) {
      int quad = part * 2 * kOwnOctets + i;
      vec4 products = scores[own_row * kScoreStride + quad];
      [[unroll]] for (int j = 0; j < 4; ++j) {
        int key = start + quad * 4 + j;
        own[i][j] = TN_MINUS_INFINITY;
        if (key >= visible.first && key < visible.end) {
          own[i][j] =
              capped(products[j] * scale) + mask_of(rows.batch, rows.group, visible.row, key);
        }
        highest = max(highest, own[i][j]);
      }
    }
    highest = row_maximum(highest);
    float base = highest == TN_MINUS_INFINITY ? 0.0 : highest;
    float rescale = highest > top ? exp(top - base) : 1.0;
    total *= rescale;
    top = highest;
    [[unroll]] for (int i = 0; i < kOwnOctets; ++i) {
      vec4 low = exp(own[2 * i] - base);
      vec4 high = exp(own[2 * i + 1] - base);
      total += dot(low + high, vec4(1.0));
      weights[own_row * kWeightStride + part * kOwnOctets + i] =
          uvec4(to_halves(low), to_halves(high));
    }
    scale_sums(rescale);
    add_values();
  }

  [[unroll]] for (int gap = M; gap < SUBGROUP_SIZE; gap *= 2) { total += exchange(total, gap); }
  if (part == 0) {
    row_weights[own_row] = vec2(top, total);
  }
  store_sums();
}
