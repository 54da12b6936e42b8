// CAUSAL_CONVOLUTION. Each unit takes one channel through a span of tokens, so neighbouring units
// read neighbouring values. The unit of a sequence's first span also writes the state.

// The value at a token, which is negative for a row of the state.
TN_INLINE float value_at(TN_PARAMETERS tn_index sequence, tn_index source, tn_index token,
                         tn_index channel) {
  if (token >= 0) {
    return load_x(TN_ARGUMENTS sequence, token, channel);
  }
  return source < 0 ? 0.0f
                    : load_state(TN_ARGUMENTS source, (TAPS - 1) * a.dilation + token, channel);
}

TN_INLINE void run_unit(TN_PARAMETERS tn_index cube, int unit) {
  if (unit >= a.count - cube * UNITS) {
    return;
  }
  const tn_index channel = tn_modulo(cube * UNITS + unit, a.channels);
  const tn_index span = tn_quotient(cube * UNITS + unit, a.channels);
  const tn_index sequence = tn_quotient(span, a.spans);
  const tn_index first = tn_modulo(span, a.spans) * a.span;
  const tn_index source = source_of(TN_ARGUMENTS sequence);
  const tn_index target = target_of(TN_ARGUMENTS sequence);
  float weights[TAPS];
  TN_UNROLL for (int tap = 0; tap < TAPS; ++tap) {
    weights[tap] = load_weight(TN_ARGUMENTS channel, tap);
  }

  // All loads of some tokens come before any store, which they could not pass.
  const tn_index end = tn_min(first + a.span, a.tokens);
  for (tn_index start = first; start < end; start += AT_ONCE) {
    float sums[AT_ONCE];
    TN_UNROLL for (int i = 0; i < AT_ONCE; ++i) {
      sums[i] = 0.0f;
      TN_UNROLL for (int tap = 0; tap < TAPS; ++tap) {
        const tn_index earlier = tn_min(start + i, end - 1) - (TAPS - 1 - tap) * a.dilation;
        sums[i] += weights[tap] * value_at(TN_ARGUMENTS sequence, source, earlier, channel);
      }
    }
    TN_UNROLL for (int i = 0; i < AT_ONCE; ++i) {
      if (start + i < end) {
        store_y(TN_ARGUMENTS sequence, start + i, channel, sums[i]);
      }
    }
  }

  // A row of the state comes from a later one, so ascending order works in place.
  const tn_index kept = (TAPS - 1) * a.dilation;
  for (tn_index start = 0; start < (first == 0 && target >= 0 ? kept : 0); start += TAPS) {
    float rows[TAPS];
    TN_UNROLL for (int i = 0; i < TAPS; ++i) {
      const tn_index token = a.tokens - kept + tn_min(start + i, kept - 1);
      rows[i] = value_at(TN_ARGUMENTS sequence, source, token, channel);
    }
    TN_UNROLL for (int i = 0; i < TAPS; ++i) {
      if (start + i < kept) {
        store_state(TN_ARGUMENTS target, start + i, channel, rows[i]);
      }
    }
  }
}

#include "each_unit"
