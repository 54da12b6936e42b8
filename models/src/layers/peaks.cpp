// A norm of n values gives a vector of length √n at most, before its gains. By Cauchy and Schwarz,
// a row of a matrix makes of it at most √n times the length of the row under those gains.
#include "layers/peaks.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "error.hpp"
#include "files/magnitudes.hpp"

namespace tenon::models {
namespace {

/// A bias counts as more gain, since it adds no more to a product than as much gain can.
std::vector<float> gains_of(const Model& model, int64_t layer, std::string_view norm) {
  std::vector<float> gains = magnitudes(*model.find(text(norm, ".weight"), layer));
  for (float& gain : gains) {
    gain += static_cast<float>(model.gain_offset);
  }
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

/// A mean of several normalized streams is bounded by their largest gains.
std::vector<float> largest_of_streams(std::vector<float> gains, size_t width) {
  for (size_t i = width; i < gains.size(); ++i) {
    gains[i % width] = std::max(gains[i % width], gains[i]);
  }
  gains.resize(width);
  return gains;
}

double norm_peak(const Model& model, int64_t layer, std::string_view norm) {
  const std::vector<float> gains = gains_of(model, layer, norm);
  return std::sqrt(gains.size()) * std::ranges::max(gains);
}

/// On `count` outputs of a linear layer whose input is that of a norm.
double linear_peak(const Model& model, int64_t layer, std::string_view norm, std::string_view name,
                   int64_t first, int64_t count) {
  const std::vector<float> gains = largest_of_streams(gains_of(model, layer, norm), model.width);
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

CachePeaks peaks_of(const Model& model, int64_t layer, const Attention& attention) {
  const int64_t rows = attention.key_heads * attention.head_size;
  const bool merged = model.find("blk.#.attn_qkv.weight", layer) != nullptr;
  const auto projected = [&](std::string_view name, int64_t earlier_rows) {
    const int64_t query_rows = attention.heads * attention.head_size * (attention.gated ? 2 : 1);
    return linear_peak(model, layer, attention.input_norm, merged ? "blk.#.attn_qkv" : name,
                       merged ? query_rows + earlier_rows : 0, rows);
  };
  const double keys = attention.normalizes_heads ? norm_peak(model, layer, "blk.#.attn_k_norm")
                                                 : projected("blk.#.attn_k", 0);
  const double values = attention.normalizes_values ? std::sqrt(attention.head_size)
                                                    : projected("blk.#.attn_v", rows);
  // RoPE may turn the whole length of a pair onto one of its values.
  return {attention.rope ? std::numbers::sqrt2 * keys : keys, values};
}

CachePeaks peaks_of(const Model& model, int64_t layer, const LatentAttention& attention) {
  const double turned = linear_peak(model, layer, "blk.#.attn_norm", "blk.#.attn_kv_a_mqa",
                                    attention.rank, attention.rope->settings.dimensions);
  return {std::numbers::sqrt2 * turned, norm_peak(model, layer, "blk.#.attn_kv_a_norm")};
}

}  // namespace

CachePeaks cache_peaks(const Model& model, int64_t layer) {
  const Layer& settings = model.layers[layer];
  if (const auto* latent = std::get_if<LatentAttention>(&settings.mixer)) {
    return peaks_of(model, layer, *latent);
  }
  const Attention* attention = settings.attention();
  return attention != nullptr && !attention->shared_layer ? peaks_of(model, layer, *attention)
                                                          : CachePeaks{};
}

}  // namespace tenon::models
