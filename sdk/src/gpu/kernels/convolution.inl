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

  for (tn_index token = first; token < tn_min(first + a.span, a.tokens); ++token) {
    float sum = 0.0f;
    TN_UNROLL for (int tap = 0; tap < TAPS; ++tap) {
      const tn_index earlier = token - (TAPS - 1 - tap) * a.dilation;
      sum += weights[tap] * value_at(TN_ARGUMENTS sequence, source, earlier, channel);
    }
    store_y(TN_ARGUMENTS sequence, token, channel, sum);
  }

  // A row of the state comes from a later one, so ascending order works in place.
  const tn_index kept = (TAPS - 1) * a.dilation;
  if (first == 0 && target >= 0) {
    for (tn_index row = 0; row < kept; ++row) {
      store_state(TN_ARGUMENTS target, row, channel,
                  value_at(TN_ARGUMENTS sequence, source, a.tokens - kept + row, channel));
    }
  }
}

#include "each_unit"
