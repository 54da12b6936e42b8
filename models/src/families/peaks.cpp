// A norm of n values gives a vector of length √n at most, before its gains. By Cauchy and Schwarz,
// a row of a matrix makes of it at most √n times the length of the row under those gains.
#include "families/peaks.hpp"

#include <algorithm>
#include <cmath>

#include "error.hpp"
#include "files/magnitudes.hpp"

namespace tenon::models {
namespace {

/// A bias counts as more gain, since it adds no more to a product than as much gain can.
std::vector<float> gains_of(const Model& model, int64_t layer, std::string_view norm) {
  std::vector<float> gains = magnitudes(*model.find(text(norm, ".weight"), layer));
  if (const Weight* bias = model.find(text(norm, ".bias"), layer);
      bias != nullptr && bias->type != TENON_TYPE_NONE && bias->shape == Shape{std::ssize(gains)}) {
    std::ranges::transform(gains, magnitudes(*bias), gains.begin(),
                           [](float gain, float more) { return 2 * std::max(gain, more); });
  }
  return gains;
}

double squared(double x) { return x * x; }

/// The largest squared length under the gains, among some rows of [outputs, inputs].
double longest_row(const Weight& matrix, std::span<const float> gains, int64_t first,
                   int64_t count) {
  const int64_t block = block_length(matrix);
  std::vector<double> block_gains((gains.size() + block - 1) / block);
  for (size_t i = 0; i < gains.size(); ++i) {
    block_gains[i / block] += squared(gains[i]);
  }
  double longest = 0;
  std::vector<float> peaks;
  for (int64_t row = first; row < first + count; ++row) {
    block_peaks(matrix, row, peaks);
    double sum = 0;
    for (size_t i = 0; i < peaks.size(); ++i) {
      sum += squared(peaks[i]) * block_gains[i];
    }
    longest = std::max(longest, sum);
  }
  return longest;
}

/// The same among some columns of [inputs, outputs].
double longest_column(const Weight& matrix, std::span<const float> gains, int64_t first,
                      int64_t count) {
  const int64_t block = block_length(matrix);
  std::vector<double> sums((first + count - 1) / block - first / block + 1);
  std::vector<float> peaks;
  for (int64_t row = 0; row < std::ssize(gains); ++row) {
    block_peaks(matrix, row, peaks);
    for (size_t i = 0; i < sums.size(); ++i) {
      sums[i] += squared(peaks[first / block + i]) * squared(gains[row]);
    }
  }
  return std::ranges::max(sums);
}

}  // namespace

double norm_peak(const Model& model, int64_t layer, std::string_view norm) {
  const std::vector<float> gains = gains_of(model, layer, norm);
  return std::sqrt(gains.size()) * std::ranges::max(gains);
}

double linear_peak(const Model& model, int64_t layer, std::string_view norm, std::string_view name,
                   int64_t first, int64_t count) {
  const std::vector<float> gains = gains_of(model, layer, norm);
  const Weight& matrix = *model.find(text(name, ".weight"), layer);
  const double longest = model.is_transposed(matrix) ? longest_column(matrix, gains, first, count)
                                                     : longest_row(matrix, gains, first, count);
  const Weight* scale = model.find(text(name, ".scale"), layer);
  const double peak = std::sqrt(static_cast<double>(gains.size()) * longest) *
                      (scale != nullptr ? magnitudes(*scale)[0] : 1);
  const Weight* bias = model.find(text(name, ".bias"), layer);
  if (bias == nullptr) {
    return peak;
  }
  const std::vector<float> biases = magnitudes(*bias);
  return peak + std::ranges::max(std::span(biases).subspan(first, count));
}

}  // namespace tenon::models
