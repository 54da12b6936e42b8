// How a workgroup of matmul_matrices brings TILE_COLUMNS rows of weights into shared memory, as
// f16.
//
// A step is the STEP_DEPTH terms that formats.glsl shares among invocations. Weights become f16
// under a power of two that suits those of any trained model. A workgroup watches the peak of each
// column as it goes, and if one does not fit, it starts again with fitting powers.
#include "halves.glsl"
#include "lane_groups.glsl"

const int kStride = STEP_DEPTH / 8 + 1;  // odd, so that columns start in different banks
const int kTileOctets = TILE_COLUMNS * kStride;
const int kShares = TILE_COLUMNS * kSharers;
const int kLoads = (kShares + WORKGROUP_SIZE - 1) / WORKGROUP_SIZE;  // of an invocation
const int kUsualExponent = 10;

shared uvec4 weight_tiles[2 * kTileOctets];
shared uint column_peaks[TILE_COLUMNS];
shared int column_exponents[TILE_COLUMNS];
shared float column_factors[TILE_COLUMNS];
shared uint starts_again;

WeightRow weights[kLoads];
int exponents[kLoads];
float peaks[kLoads];
Share fetched[kLoads];

int sharer() { return invocation_id() % kSharers; }
int column_of(int load) {
  return invocation_id() % kShares / kSharers + load * WORKGROUP_SIZE / kSharers;
}
bool has_share() { return kShares >= WORKGROUP_SIZE || invocation_id() < kShares; }

void begin_weights(int projection, tn_index batch, tn_index job) {
  [[unroll]] for (int i = 0; i < kLoads; ++i) {
    weights[i] = weight_row(projection, column_of(i) % 2, batch, job + column_of(i) / 2);
    exponents[i] = fits_halves(weights[i].reader) ? 0 : kUsualExponent;
    peaks[i] = 0.0;
  }
  for (int column = invocation_id(); column < TILE_COLUMNS; column += WORKGROUP_SIZE) {
    column_peaks[column] = 0u;
  }
  if (invocation_id() == 0) {
    starts_again = 0u;
  }
}

void fetch_weights(int step) {
  [[unroll]] for (int i = 0; i < kLoads; ++i) {
    if (has_share()) {
      fetched[i] = fetch_share(weights[i], step, sharer());
    }
  }
}

#if !DECODED
// Under the exponent of 1,024 a byte is its own value in f16, so a pair takes two operations.
uvec2 scaled_codes(const int load, int step, int quad) {
  Codes run = share_run(weights[load], fetched[load], step, sharer(), quad / 4);
  vec2 line = vec2(run.scale, run.minimum) * power_of_two(exponents[load]);
  peaks[load] = max(peaks[load], abs(line.x) * float(run.top) + abs(line.y));
  f16vec2 pairs[2];
  [[unroll]] for (int odd = 0; odd < 2; ++odd) {
    precise f16vec2 codes =
        unpackFloat2x16(tn_unsigned_quad(run, quad % 4) >> 8 * odd & 0x00ff00ffu | 0x64006400u) -
        float16_t(1024 + tn_bias(run));
    pairs[odd] = fma(codes, f16vec2(line.x), f16vec2(line.y));
  }
  return uvec2(packFloat2x16(f16vec2(pairs[0].x, pairs[1].x)),
               packFloat2x16(f16vec2(pairs[0].y, pairs[1].y)));
}
#endif

uvec2 rounded_quad(const int load, int step, int quad) {
#if !DECODED
  if (code_type(weights[load].reader) == TYPE_I8) {
    return scaled_codes(load, step, quad);
  }
#endif
  bool fits = fits_halves(weights[load].reader);
  vec4 values = share_quad(weights[load], fetched[load], step, sharer(), quad,
                           fits ? 1.0 : power_of_two(exponents[load]));
  peaks[load] = fits ? 0.0 : peak_with(peaks[load], values);
  return to_halves(values);
}

// Writes what was fetched for a step into one of the two tiles.
void keep_weights(int step, int tile) {
  [[unroll]] for (int i = 0; i < kLoads; ++i) {
    if (has_share()) {
      int place = tile * kTileOctets + column_of(i) * kStride;
#if ALL_F16
      uint words[16] = fetched[i].pieces[0].words;
      weight_tiles[place + sharer()] = uvec4(words[0], words[1], words[2], words[3]);
#else
      uvec2 earlier = uvec2(0u);
      EACH_QUAD for (int quad = 0; quad < 16 / kSharers; ++quad) {
        uvec2 rounded = rounded_quad(i, step, quad);
        if ((quad & 1) != 0) {
          weight_tiles[place + octet_of(weights[i].reader, sharer(), quad / 2)] =
              uvec4(earlier, rounded);
        }
        earlier = rounded;
      }
#endif
    }
  }
}

// Gives each column whose peak did not fit another exponent. True if there was one.
bool refit() {
  [[unroll]] for (int i = 0; i < kLoads; ++i) {
    atomicMax(column_peaks[column_of(i)], floatBitsToUint(peaks[i]));
  }
  barrier();
  [[unroll]] for (int i = 0; i < kLoads; ++i) {
    float peak = uintBitsToFloat(column_peaks[column_of(i)]);
    if (peak > 65504.0 || (peak < 1.0 && peak > 0.0 && !never_underflows(weights[i].reader))) {
      exponents[i] =
          min(exponents[i] + exponent_for(peak), 126) - (peak > 3e38 ? kUsualExponent : 0);
      atomicOr(starts_again, 1u);
    }
  }
  barrier();
  return starts_again != 0u;
}

// Tells all invocations what each column's sums are under.
void end_weights() {
  [[unroll]] for (int i = 0; i < kLoads; ++i) {
    if (has_share() && sharer() == 0) {
      column_exponents[column_of(i)] = exponents[i];
      column_factors[column_of(i)] = weights[i].factor;
    }
  }
  barrier();
}
