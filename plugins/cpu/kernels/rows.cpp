// Passes over one row of floats: the parts of reductions, norms, softmax, RoPE and attention.
#include "kernels/math.hpp"

TENON_TIER_BEGIN
namespace tenon::cpu::TENON_TIER {
namespace {

/// Loads fewer values than a vector holds.
HWY_INLINE Floats load_rest(const float* source, int64_t count, float padding) {
  float lanes[kLanes];
  store(splat(padding), lanes);
  std::memcpy(lanes, source, count * sizeof(float));
  return load(lanes);
}

/// Folds a row into a vector with `step(partial, values)`, which `padding` leaves unchanged.
template <class Step, class Merge>
HWY_INLINE Floats fold(const float* values, int64_t count, float start, float padding, Step step,
                       Merge merge) {
  constexpr int kChains = 4;
  Floats partials[kChains] = {splat(start), splat(start), splat(start), splat(start)};
  int64_t i = 0;
  for (; i + kChains * kLanes <= count; i += kChains * kLanes) {
    TENON_UNROLL
    for (int chain = 0; chain < kChains; ++chain) {
      partials[chain] = step(partials[chain], load(values + i + chain * kLanes));
    }
  }
  for (; i + kLanes <= count; i += kLanes) {
    partials[0] = step(partials[0], load(values + i));
  }
  if (i < count) {
    partials[1] = step(partials[1], load_rest(values + i, count - i, padding));
  }
  return merge(merge(partials[0], partials[1]), merge(partials[2], partials[3]));
}

float sum(const float* values, int64_t count) {
  const auto add = [](Floats a, Floats b) { return a + b; };
  return sum_of_lanes(fold(values, count, 0, 0, add, add));
}

float sum_of_squares(const float* values, int64_t count, float centre) {
  const auto step = [centre](Floats partial, Floats x) {
    return hn::MulAdd(x - splat(centre), x - splat(centre), partial);
  };
  return sum_of_lanes(
      fold(values, count, 0, centre, step, [](Floats a, Floats b) { return a + b; }));
}

float greatest(const float* values, int64_t count, float sign) {
  const auto merge = [](Floats a, Floats b) {
    return hn::IfThenElse(hn::Or(a < b, hn::IsNaN(b)), b, a);
  };
  const auto step = [=](Floats partial, Floats x) { return merge(partial, x * splat(sign)); };
  const Floats lanes = fold(values, count, -kInfinity, -kInfinity * sign, step, merge);
  return hn::AllFalse(kFloats, hn::IsNaN(lanes)) ? greatest_lane(lanes)
                                                 : std::numeric_limits<float>::quiet_NaN();
}

float finite_peak(const float* values, int64_t count) {
  const auto merge = [](Floats a, Floats b) { return hn::Max(a, b); };
  const auto furthest = [&](float sign) {
    const auto step = [=](Floats partial, Floats x) {
      return merge(partial, hn::IfThenElseZero(hn::Abs(x) < splat(kInfinity), x * splat(sign)));
    };
    return greatest_lane(fold(values, count, 0, 0, step, merge));
  };
  const float highest = furthest(1);
  const float lowest = -furthest(-1);
  return highest >= -lowest ? highest : lowest;
}

void normalize(float* values, int64_t count, float centre, float factor, const float* weights,
               const float* biases) {
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) {
    Floats x = (load(values + i) - splat(centre)) * splat(factor);
    x = weights != nullptr ? x * load(weights + i) : x;
    store(biases != nullptr ? x + load(biases + i) : x, values + i);
  }
  for (; i < count; ++i) {
    const float x = (values[i] - centre) * factor * (weights != nullptr ? weights[i] : 1);
    values[i] = biases != nullptr ? x + biases[i] : x;
  }
}

float exponentiate(float* values, int64_t count, float shift) {
  Floats total = splat(0.0F);
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) {
    const Floats powers = exponential(load(values + i) - splat(shift));
    store(powers, values + i);
    total = total + powers;
  }
  if (i < count) {
    float lanes[kLanes];
    store(exponential(load_rest(values + i, count - i, -kInfinity) - splat(shift)), lanes);
    std::memcpy(values + i, lanes, (count - i) * sizeof(float));
    total = total + load(lanes);
  }
  return sum_of_lanes(total);
}

void rotate(float* head, const float* cosines, const float* sines, int64_t pairs,
            bool interleaved) {
  int64_t i = 0;
  for (; i + kLanes <= pairs; i += kLanes) {
    Floats u = load(head + i);
    Floats v = load(head + i + pairs);
    if (interleaved) {
      hn::LoadInterleaved2(kFloats, head + 2 * i, u, v);
    }
    const Floats first = hn::NegMulAdd(v, load(sines + i), u * load(cosines + i));
    const Floats second = hn::MulAdd(v, load(cosines + i), u * load(sines + i));
    if (interleaved) {
      hn::StoreInterleaved2(first, second, kFloats, head + 2 * i);
    } else {
      store(first, head + i);
      store(second, head + i + pairs);
    }
  }
  for (; i < pairs; ++i) {
    float& u = head[interleaved ? 2 * i : i];
    float& v = head[interleaved ? 2 * i + 1 : i + pairs];
    const float first = u * cosines[i] - v * sines[i];
    v = u * sines[i] + v * cosines[i];
    u = first;
  }
}

void softmax_step(const SoftmaxStep& step) {
  for (int64_t lane = 0; lane < kPanel; lane += kLanes) {
    float* scores = step.scores + lane;
    const Ints first = load(step.first_key + lane);
    const Ints end = load(step.end_key + lane);
    const Floats old_peak = load(step.peak + lane);
    Floats peak = old_peak;
    Ints number = splat(0);
    for (int64_t key = 0; key < step.keys; ++key) {
      Floats score = load(scores + key * kPanel);
      score = step.mask != nullptr ? score + load(step.mask + key * kPanel + lane) : score;
      score = from_bits(hn::IfThenElse(hn::AndNot(number < first, number < end), bits_of(score),
                                       bits_of(splat(-kInfinity))));
      store(score, scores + key * kPanel);
      peak = hn::Max(peak, score);
      number = number + splat(1);
    }
    const Floats shift = hn::IfThenZeroElse(peak == splat(-kInfinity), peak);
    const Floats decay = exponential(old_peak - shift);
    Floats total = splat(0.0F);
    for (int64_t key = 0; key < step.keys; ++key) {
      const Floats weight = exponential_of_negative(load(scores + key * kPanel) - shift);
      store(weight, scores + key * kPanel);
      total = total + weight;
    }
    store(peak, step.peak + lane);
    store(hn::MulAdd(load(step.total + lane), decay, total), step.total + lane);
    for (int64_t i = 0; i < step.output_size; ++i) {
      float* output = step.outputs + i * kPanel + lane;
      store(load(output) * decay, output);
    }
  }
}

void add_products(float* sums, const float* left, const float* right, int64_t count) {
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) {
    store(hn::MulAdd(load(left + i), load(right + i), load(sums + i)), sums + i);
  }
  for (; i < count; ++i) {
    sums[i] += left[i] * right[i];
  }
}

/// Several rows at once share the loads of the query and the key, and hide each other's latency.
template <int kRows>
HWY_INLINE void advance_rows(const StateSteps& steps, int64_t token, int64_t first) {
  const int64_t length = steps.length;
  const float* query = steps.queries + token * length;
  const float* key = steps.keys + token * length;
  const float decay = steps.decays[token];
  float* state = steps.state + first * length;
  float* values = steps.values + token * kStateValues + first;
  Floats sums[kRows];
  Floats updates[kRows];
  TENON_UNROLL
  for (Floats& each : sums) {
    each = splat(0.0F);
  }
  for (int64_t i = 0; steps.betas != nullptr && i < length; i += kLanes) {
    TENON_UNROLL
    for (int row = 0; row < kRows; ++row) {
      sums[row] = hn::MulAdd(load(state + row * length + i), load(key + i), sums[row]);
    }
  }
  TENON_UNROLL
  for (int row = 0; row < kRows; ++row) {
    updates[row] = splat(steps.betas != nullptr
                             ? steps.betas[token] * (values[row] - decay * sum_of_lanes(sums[row]))
                             : values[row]);
    sums[row] = splat(0.0F);
  }
  for (int64_t i = 0; i < length; i += kLanes) {
    const Floats keys = load(key + i);
    const Floats queries = load(query + i);
    TENON_UNROLL
    for (int row = 0; row < kRows; ++row) {
      float* place = state + row * length + i;
      const Floats next = hn::MulAdd(updates[row], keys, load(place) * splat(decay));
      store(next, place);
      sums[row] = hn::MulAdd(next, queries, sums[row]);
    }
  }
  TENON_UNROLL
  for (int row = 0; row < kRows; ++row) {
    values[row] = sum_of_lanes(sums[row]);
  }
}

void advance_state(const StateSteps& steps) {
  constexpr int kRowsAtOnce = 4;
  for (int64_t token = 0; token < steps.tokens; ++token) {
    int64_t row = 0;
    for (; row + kRowsAtOnce <= steps.count; row += kRowsAtOnce) {
      advance_rows<kRowsAtOnce>(steps, token, row);
    }
    for (; row < steps.count; ++row) {
      advance_rows<1>(steps, token, row);
    }
  }
}

/// Takes two vectors of values. The pass that updates their state also finds what the next key
/// recalls from it.
template <bool kCorrects>
HWY_INLINE void advance_columns(const StateSteps& steps, int64_t first) {
  const int64_t length = steps.length;
  float* state = steps.state + first / kStateStrip * length * kStateStrip + first % kStateStrip;
  Floats recalled[2] = {splat(0.0F), splat(0.0F)};
  for (int64_t i = 0; kCorrects && i < length; ++i) {
    TENON_UNROLL
    for (int half = 0; half < 2; ++half) {
      const Floats held = load(state + i * kStateStrip + half * kLanes);
      recalled[half] = hn::MulAdd(held, splat(steps.keys[i]), recalled[half]);
    }
  }
  for (int64_t token = 0; token < steps.tokens; ++token) {
    const float* query = steps.queries + token * length;
    const float* key = steps.keys + token * length;
    float* values = steps.values + token * kStateValues + first;
    const Floats decay = splat(steps.decays[token]);
    Floats updates[2];
    Floats results[2];
    TENON_UNROLL
    for (int half = 0; half < 2; ++half) {
      updates[half] = load(values + half * kLanes);
      if constexpr (kCorrects) {
        updates[half] =
            splat(steps.betas[token]) * hn::NegMulAdd(decay, recalled[half], updates[half]);
      }
      results[half] = recalled[half] = splat(0.0F);
    }
    for (int64_t i = 0; i < length; ++i) {
      const Floats factors[3] = {splat(key[i]), splat(query[i]), splat(key[length + i])};
      TENON_UNROLL
      for (int half = 0; half < 2; ++half) {
        float* place = state + i * kStateStrip + half * kLanes;
        const Floats next = hn::MulAdd(updates[half], factors[0], load(place) * decay);
        store(next, place);
        results[half] = hn::MulAdd(next, factors[1], results[half]);
        if constexpr (kCorrects) {
          recalled[half] = hn::MulAdd(next, factors[2], recalled[half]);
        }
      }
    }
    store(results[0], values);
    store(results[1], values + kLanes);
  }
}

void advance_transposed_state(const StateSteps& steps) {
  for (int64_t first = 0; first < steps.count; first += 2 * kLanes) {
    if (steps.betas != nullptr) {
      advance_columns<true>(steps, first);
    } else {
      advance_columns<false>(steps, first);
    }
  }
}

}  // namespace

const RowKernels kRowKernels{sum,
                             sum_of_squares,
                             greatest,
                             finite_peak,
                             normalize,
                             exponentiate,
                             rotate,
                             softmax_step,
                             add_products,
                             advance_state,
                             advance_transposed_state};

}  // namespace tenon::cpu::TENON_TIER
TENON_TIER_END
