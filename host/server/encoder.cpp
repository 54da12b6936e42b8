#include "server/encoder.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <map>

namespace tenon::host {
namespace {

/// With its padding. Attention's memory grows with this times the length.
constexpr size_t kMostBatchTokens = 4096;

float from_half(uint16_t bits) {
  const int exponent = bits >> 10 & 0x1f;
  const int fraction = bits & 0x3ff;
  const float magnitude = exponent == 0x1f ? NAN  // or an infinity, which is no better
                          : exponent == 0
                              ? std::ldexp(static_cast<float>(fraction), -24)
                              : std::ldexp(static_cast<float>(fraction | 0x400), exponent - 25);
  return bits >> 15 != 0 ? -magnitude : magnitude;
}

std::vector<float> floats_of(const Tensor& tensor) {
  if (tensor.type() != TENON_TYPE_F16 && tensor.type() != TENON_TYPE_BF16) {
    return tensor.to_vector<float>();
  }
  std::vector<uint16_t> narrow(tensor.bytes() / sizeof(uint16_t));
  tensor.read(std::span(narrow));
  const auto from_bfloat = [](uint16_t bits) { return std::bit_cast<float>(uint32_t{bits} << 16); };
  std::vector<float> wide(narrow.size());
  std::ranges::transform(narrow, wide.begin(),
                         tensor.type() == TENON_TYPE_F16 ? from_half : +from_bfloat);
  return wide;
}

}  // namespace

EncoderPorts::EncoderPorts(const OnnxModel& model) {
  const std::map<std::string_view, Input> known{{"input_ids", Input::Tokens},
                                                {"attention_mask", Input::Mask},
                                                {"token_type_ids", Input::Zeros},
                                                {"position_ids", Input::Positions}};
  bool has_tokens = false;
  for (const TenonOnnxPort& port : model.inputs()) {
    if (!known.contains(port.name) || (port.rank != 2 && port.rank != -1) ||
        (port.type != TENON_TYPE_I64 && port.type != TENON_TYPE_I32)) {
      throw std::runtime_error(std::string("the model is no encoder of texts, for its input ") +
                               port.name +
                               ": an encoder takes input_ids, and perhaps attention_mask, "
                               "token_type_ids and position_ids, as integers of [batch, length]");
    }
    inputs.emplace_back(known.at(port.name), port.type);
    has_tokens = has_tokens || inputs.back().first == Input::Tokens;
    has_mask = has_mask || inputs.back().first == Input::Mask;
    if (port.rank == 2) {
      fixed_batch = std::max(fixed_batch, port.shape[0]);
      fixed_length = std::max(fixed_length, port.shape[1]);
    }
  }
  if (!has_tokens || (fixed_length > 0 && !has_mask)) {
    throw std::runtime_error(std::string("the model is no encoder of texts: it has no input ") +
                             (has_tokens ? "attention_mask for its fixed length" : "input_ids"));
  }
  // An export of sentence-transformers has its own pooling as an output.
  const std::vector<TenonOnnxPort> outputs = model.outputs();
  const auto pooled =
      std::ranges::find(outputs, std::string_view("sentence_embedding"), &TenonOnnxPort::name);
  output = pooled == outputs.end() ? 0 : pooled - outputs.begin();
}

bool Encoder::can_join(size_t count, size_t longest, size_t next) const {
  const size_t length = std::max({longest, next, static_cast<size_t>(ports_.fixed_length)});
  const bool has_room = ports_.fixed_batch > 0 ? count < static_cast<size_t>(ports_.fixed_batch)
                                               : (count + 1) * length <= kMostBatchTokens;
  return has_room && (ports_.has_mask || next == longest);
}

Tensor Encoder::input_of(EncoderPorts::Input input, TenonType type, std::span<const Tokens> texts,
                         const Shape& shape) const {
  using enum EncoderPorts::Input;
  std::vector<int32_t> values(shape[0] * shape[1]);
  for (size_t row = 0; row < texts.size() && input != Zeros; ++row) {
    for (size_t at = 0; at < texts[row].size(); ++at) {
      values[row * shape[1] + at] = input == Mask        ? 1
                                    : input == Positions ? static_cast<int32_t>(at)
                                                         : texts[row][at];
    }
  }
  return type == TENON_TYPE_I32
             ? Tensor(context_, shape, values)
             : Tensor(context_, shape, std::vector<int64_t>(values.begin(), values.end()));
}

std::vector<std::vector<float>> Encoder::embed(std::span<const Tokens> texts) {
  const int64_t longest = std::ssize(*std::ranges::max_element(texts, {}, &Tokens::size));
  const Shape shape{std::max<int64_t>(ports_.fixed_batch, std::ssize(texts)),
                    std::max(ports_.fixed_length, longest)};
  std::vector<Tensor> inputs;
  for (const auto& [input, type] : ports_.inputs) {
    inputs.push_back(input_of(input, type, texts, shape));
  }
  const Tensor result = session_(inputs).at(ports_.output);
  const Shape sizes = result.shape();
  const bool pooled = sizes.size() == 2;
  if (!(pooled || (sizes.size() == 3 && sizes[1] == shape[1])) || sizes[0] != shape[0]) {
    throw std::runtime_error(
        "the model's output is neither [batch, length, width] nor [batch, width]");
  }
  const std::vector<float> states = floats_of(result);
  const size_t width = sizes.back();
  const size_t length = pooled ? 1 : shape[1];
  std::vector<std::vector<float>> embeddings;
  for (size_t row = 0; row < texts.size(); ++row) {
    const size_t end = pooled || pooling_ == "first" ? 1 : texts[row].size();
    const size_t start = pooling_ == "last" ? end - 1 : 0;
    std::vector<float>& mean = embeddings.emplace_back(width);
    for (size_t at = start; at < end; ++at) {
      for (size_t i = 0; i < width; ++i) {
        mean[i] += states[(row * length + at) * width + i] / static_cast<float>(end - start);
      }
    }
  }
  return embeddings;
}

}  // namespace tenon::host
