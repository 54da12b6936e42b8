// A depthwise CONVOLUTION, or a POOL. A unit has a run of channels in a span of PIXELS neighbouring
// windows, which share the input that they overlap in.

// The input that a span reads along x. Several windows have no dilation.
#define COLUMNS ((PIXELS - 1) * STRIDE_X + TAPS_X)
#define HELD_TAPS ((PIXELS - 1) * STRIDE_X + 1)
#if COLUMNS <= 128
#define EACH_COLUMN TN_UNROLL
#else
#define EACH_COLUMN
#endif

// Adds one line of taps.
TN_INLINE void add_line(TN_PARAMETERS Point corner, int first_tap, int channel,
                        TN_INOUT tn_term sums[PIXELS * RUN_WIDTH]) {
  Point at = moved(corner, tap_of(first_tap));
  tn_term weights[HELD_TAPS * RUN_WIDTH];  // each at its number modulo HELD_TAPS
  EACH_COLUMN for (int column = 0; column < COLUMNS; ++column, at.x += DILATION_X) {
    tn_term values[RUN_WIDTH];
#if WEIGHS
    if (column < TAPS_X) {
      load_weights(TN_ARGUMENTS first_tap + column, channel, values);
      TN_UNROLL for (int i = 0; i < RUN_WIDTH; ++i) {
        weights[column % HELD_TAPS * RUN_WIDTH + i] = values[i];
      }
    }
#endif
    TN_UNROLL for (int i = 0; i < RUN_WIDTH; ++i) { values[i] = outside(TN_ARGUMENTS 0); }
    if (is_inside(TN_ARGUMENTS at)) {
      load_x(TN_ARGUMENTS at, channel, values);
    }
    TN_UNROLL for (int i = 0; i < PIXELS * RUN_WIDTH; ++i) {
      const int tap = column - i / RUN_WIDTH * STRIDE_X;
      if (tap >= 0 && tap < TAPS_X) {
#if WEIGHS
        sums[i] +=
            values[i % RUN_WIDTH] * weights[tn_max(tap, 0) % HELD_TAPS * RUN_WIDTH + i % RUN_WIDTH];
#elif !KEEPS_GREATEST
        sums[i] += values[i % RUN_WIDTH];
#elif TN_FLUSHES && MAY_BE_SUBNORMAL
        sums[i] = tn_gradual_maximum(sums[i], values[i % RUN_WIDTH]);
#else
        sums[i] = tn_maximum_f32(sums[i], values[i % RUN_WIDTH]);
#endif
      }
    }
  }
}

TN_INLINE void run_unit(TN_PARAMETERS tn_index cube, int unit) {
  if (unit >= a.count - cube * UNITS) {
    return;
  }
  const int channel =
      TN_CAST(int, tn_modulo(cube * UNITS + unit, a.groups / RUN_WIDTH)) * RUN_WIDTH;
  const tn_index span = tn_quotient(cube * UNITS + unit, a.groups / RUN_WIDTH);
  const int first = TN_CAST(int, tn_modulo(span, a.spans)) * PIXELS;
  const tn_index row = tn_quotient(span, a.spans) * a.results_x + first;
  const Point corner = corner_of(TN_ARGUMENTS row);
  tn_term sums[PIXELS * RUN_WIDTH];
  TN_UNROLL for (int i = 0; i < PIXELS * RUN_WIDTH; ++i) {
    sums[i] = KEEPS_GREATEST == 1 ? outside(TN_ARGUMENTS 0) : TN_CAST(tn_term, 0);
  }
#if TAPS_Z * TAPS_Y * TAPS_X <= 9
  TN_UNROLL
#endif
  for (int line = 0; line < TAPS_Z * TAPS_Y; ++line) {
    add_line(TN_ARGUMENTS corner, line * TAPS_X, channel, sums);
  }

  const int pixels = tn_min(PIXELS, a.results_x - first);
  Results results[PIXELS];
  TN_UNROLL for (int pixel = 0; pixel < PIXELS; ++pixel) {
    tn_term run[RUN_WIDTH];
    TN_UNROLL for (int i = 0; i < RUN_WIDTH; ++i) { run[i] = sums[pixel * RUN_WIDTH + i]; }
    results[pixel] = results_of(TN_ARGUMENTS row + tn_min(pixel, pixels - 1), channel, run);
  }
  TN_UNROLL for (int pixel = 0; pixel < PIXELS; ++pixel) {
    if (pixel < pixels) {
      store_results(TN_ARGUMENTS 0, row + pixel, channel, results[pixel]);
    }
  }
}

#include "each_unit"
