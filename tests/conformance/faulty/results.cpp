// Kernels that compute the wrong thing, or write to the wrong place.
#include <bit>
#include <cmath>

#include "launch.hpp"

namespace tenon::faulty {
namespace {

void skips_last_column(const Launch& launch) {
  const std::vector<float> before = launch.read(launch.output());
  launch.run();
  std::vector<float> after = launch.read(launch.output());
  const size_t columns = launch.output().row_length;
  for (size_t i = columns - 1; i < after.size(); i += columns) {
    after[i] = before[i];
  }
  launch.write(launch.output(), after);
}

void writes_past_the_end(const Launch& launch) {
  launch.run();
  std::vector<float> longer = launch.read(launch.output());
  longer.push_back(0);
  launch.write(launch.output(), longer);
}

void writes_before_the_start(const Launch& launch) {
  launch.run();
  Operand earlier = launch.output();
  earlier.data.offset -= sizeof(float);
  launch.write(earlier, {0});
}

void changes_an_input(const Launch& launch) {
  launch.run();
  launch.write(launch.input(0), {0});
}

float rounded_to_f16(float value) {
  constexpr int kSignificantBits = 11;
  constexpr float kLargest = 65504;
  int exponent = 0;
  const float digits = std::nearbyint(std::ldexp(std::frexp(value, &exponent), kSignificantBits));
  const float rounded = std::ldexp(digits, exponent - kSignificantBits);
  return std::fabs(rounded) > kLargest ? std::copysign(INFINITY, value) : rounded;
}

void sums_in_f16(const Launch& launch) {
  const std::vector<float> left = launch.read(launch.input(0));
  const std::vector<float> right = launch.read(launch.input(1));
  const size_t depth = launch.input(0).row_length;
  const size_t columns = launch.output().row_length;
  std::vector<float> sums(launch.output().count);
  for (size_t i = 0; i < sums.size(); ++i) {
    for (size_t k = 0; k < depth; ++k) {
      const float product = left[i / columns * depth + k] * right[i % columns * depth + k];
      sums[i] = rounded_to_f16(sums[i] + product);
    }
  }
  launch.write(launch.output(), sums);
}

/// The change is one unit in the last place, so each run alone is within the tolerance.
void varies_between_runs(const Launch& launch) {
  static uint32_t runs = 0;
  launch.run();
  const auto bits = std::bit_cast<uint32_t>(launch.read(launch.output())[0]);
  launch.write(launch.output(), {std::bit_cast<float>(bits ^ (runs++ % 2))});
}

std::vector<float> flushed(std::vector<float> elements) {
  for (float& element : elements) {
    element = std::fpclassify(element) == FP_SUBNORMAL ? std::copysign(0.0F, element) : element;
  }
  return elements;
}

void flushes_subnormal_inputs(const Launch& launch) {
  const std::vector<float> input = launch.read(launch.input(0));
  launch.write(launch.input(0), flushed(input));
  launch.run();
  launch.write(launch.input(0), input);
}

void flushes_subnormal_results(const Launch& launch) {
  launch.run();
  launch.write(launch.output(), flushed(launch.read(launch.output())));
}

template <void (*Replacement)(const Launch&)>
void at_launch(TenonPlugin& table) {
  replace_launches(table, Replacement);
}

}  // namespace

Faults result_faults() {
  return {{"skips_last_column", at_launch<skips_last_column>},
          {"writes_past_the_end", at_launch<writes_past_the_end>},
          {"writes_before_the_start", at_launch<writes_before_the_start>},
          {"changes_an_input", at_launch<changes_an_input>},
          {"sums_in_f16", at_launch<sums_in_f16>},
          {"varies_between_runs", at_launch<varies_between_runs>},
          {"flushes_subnormal_inputs", at_launch<flushes_subnormal_inputs>},
          {"flushes_subnormal_results", at_launch<flushes_subnormal_results>}};
}

}  // namespace tenon::faulty
