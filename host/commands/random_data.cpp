#include "commands/random_data.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <random>

namespace tenon::host {
namespace {

using Bytes = std::vector<std::byte>;

/// A prime, so that rows of any usual length differ when a pool is repeated.
constexpr int64_t kPool = 262147;

struct Kind {
  std::string_view name;
  TenonScheme scheme;
  /// Where a block keeps its f16 scales, and their bits: the decoded values are near 0.02.
  std::vector<std::pair<size_t, uint16_t>> halves{};
};

TenonScheme scheme(TenonFormat format, int64_t block, int64_t block_bytes, TenonType value_type = 0,
                   TenonType tensor_scale_type = 0) {
  return {sizeof(TenonScheme),
          format,
          value_type,
          0,
          value_type == 0 ? 0U : TenonType{TENON_TYPE_F8_E4M3},
          tensor_scale_type,
          block,
          block_bytes,
          nullptr};
}

const std::vector<Kind>& kinds() {
  static const std::vector<Kind> all{
      {"q8_0", scheme(TENON_FORMAT_Q8_0, 32, 34), {{0, 0x0c7d}}},
      {"q4_0", scheme(TENON_FORMAT_Q4_0, 32, 18), {{0, 0x1cc3}}},
      {"q4_k", scheme(TENON_FORMAT_Q4_K, 256, 144), {{0, 0x07cd}, {2, 0x1350}}},
      {"q6_k", scheme(TENON_FORMAT_Q6_K, 256, 210), {{208, 0x00f7}}},
      {"fp4", scheme(TENON_FORMAT_SCALED, 16, 8, TENON_TYPE_F4_E2M1)},
      {"nvfp4", scheme(TENON_FORMAT_SCALED, 16, 8, TENON_TYPE_F4_E2M1, TENON_TYPE_F32)}};
  return all;
}

Bytes repeated(const Bytes& pool, size_t count) {
  Bytes all(count);
  for (size_t start = 0; start < count; start += pool.size()) {
    std::copy_n(pool.begin(), std::min(pool.size(), count - start), &all[start]);
  }
  return all;
}

Bytes normal_elements(const Context& context, TenonType type, int64_t count, float deviation) {
  std::mt19937 random(1);
  std::normal_distribution<float> normal(0, type == TENON_TYPE_I8 ? 30 : deviation);
  std::vector<float> values(kPool);
  std::ranges::generate(values, [&] { return normal(random); });
  const Graph graph;
  graph.output("converted", cast(graph.input("values", TENON_TYPE_F32, {kPool}), type));
  const Tensor converted = Executable(context, graph)({Tensor(context, {kPool}, values)})[0];
  Bytes pool(converted.bytes());
  converted.read(std::span(pool));
  return repeated(pool, pool.size() / kPool * count);
}

Bytes random_blocks(const Kind& kind, int64_t count) {
  const auto block_bytes = static_cast<size_t>(kind.scheme.block_bytes);
  std::mt19937 random(2);
  Bytes pool(kPool / 64 * block_bytes + block_bytes * 3);
  std::ranges::generate(pool, [&] { return static_cast<std::byte>(random()); });
  for (size_t start = 0; start < pool.size(); start += block_bytes) {
    for (const auto& [offset, bits] : kind.halves) {
      std::memcpy(&pool[start + offset], &bits, sizeof bits);
    }
  }
  return repeated(pool, count * block_bytes);
}

}  // namespace

Tensor random_tensor(const Context& context, TenonType type, const Shape& shape) {
  Tensor tensor(context, type, shape);
  const Bytes elements = normal_elements(
      context, type, std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies()), 1);
  tensor.write(std::span(elements));
  return tensor;
}

Graph::Constant random_weights(const Context& context, const std::string& kind, int64_t rows,
                               int64_t columns) {
  static constexpr float kTensorScale = 0.4F;
  const auto parts = std::make_shared<std::array<Bytes, 2>>();
  auto& [data, scales] = *parts;
  const auto quantized = std::ranges::find(kinds(), kind, &Kind::name);
  if (quantized == kinds().end()) {
    const TenonType type = tenon_type_named(kind.c_str());
    data = normal_elements(context, type, rows * columns, type <= TENON_TYPE_BF16 ? 0.02F : 1);
    return {type, {rows, columns}, data, parts};
  }
  const TenonScheme& chosen = quantized->scheme;
  const int64_t blocks = rows * ((columns + chosen.block - 1) / chosen.block);
  data = random_blocks(*quantized, blocks);
  scales = repeated({std::byte{0x09}, std::byte{0x0a}, std::byte{0x07}},
                    chosen.scale_type != 0 ? blocks : 0);
  return {TENON_TYPE_F32,
          {rows, columns},
          data,
          parts,
          &chosen,
          scales,
          chosen.tensor_scale_type != 0 ? &kTensorScale : nullptr};
}

std::vector<std::string> quantized_kinds() {
  std::vector<std::string> names;
  std::ranges::transform(kinds(), std::back_inserter(names),
                         [](const Kind& kind) { return std::string(kind.name); });
  return names;
}

}  // namespace tenon::host
