#include "tuning/samples.hpp"

#include <algorithm>
#include <functional>
#include <random>

namespace tenon::core {
namespace {

/// Primes, so that no two rows of a usual length are alike.
constexpr int64_t kElements = 8191;
constexpr int64_t kBlocks = 509;
/// The keys of a sequence, where its cache has room for more.
constexpr int64_t kUsualLength = 1024;
/// Keeps every f16 and FP8 inside a block finite and small.
constexpr uint32_t kTameBits = 0x97;
constexpr uint32_t kSmallPowerOfTwo = 120;

Bytes elements(TenonType type, int64_t count, const std::function<sdk::Scalar(int64_t)>& value) {
  Bytes bytes(count * sdk::type_bytes(type));
  for (int64_t i = 0; i < count; ++i) {
    sdk::store_element(type, &bytes[i * sdk::type_bytes(type)], value(i));
  }
  return bytes;
}

Bytes quantized_sample(const sdk::Scheme& scheme, size_t part, std::minstd_rand& random) {
  if (part > 0) {
    const TenonType type = part == 1 ? scheme.scale_type : scheme.tensor_scale_type;
    return elements(type, part == 1 ? kBlocks : 1, [&](int64_t) {
      return sdk::Scalar::of(static_cast<float>(1 + random() % 4) / 32);
    });
  }
  const int64_t length = std::min<int64_t>(scheme.block_bytes, 256) * kBlocks;
  return elements(TENON_TYPE_U8, length, [&](int64_t i) {
    const bool exponent = scheme.format == TENON_FORMAT_MXFP4 && i % scheme.block_bytes == 0;
    return sdk::Scalar{exponent ? kSmallPowerOfTwo
                                : static_cast<uint32_t>(random() >> 8) & kTameBits};
  });
}

int64_t length_of(const Graph& graph, const Node& attention) {
  return std::max(graph.symbols.largest(attention.inputs[0].shape[1]), kUsualLength);
}

/// The pages that hold the sequences' keys are distinct, as far as the cache has enough.
Bytes pages_of(const Graph& graph, const Node& attention) {
  const auto size = [&](size_t input, int axis) {
    return std::max<int64_t>(graph.symbols.largest(attention.inputs[input].shape[axis]), 1);
  };
  const int64_t listed = size(5, 1);
  const int64_t used = std::min(sdk::divide_up(length_of(graph, attention), size(1, 1)), listed);
  return elements(TENON_TYPE_I32, size(5, 0) * listed, [&](int64_t i) {
    return sdk::Scalar{(i / listed * used + i % listed) % size(1, 0)};
  });
}

}  // namespace

Bytes sample_of(const Graph& graph, std::span<const Node> nodes, StorageId storage, size_t part) {
  const Storage& stored = graph.storages[storage];
  std::minstd_rand random(storage + 1);
  if (stored.scheme) {
    return quantized_sample(*stored.scheme, part, random);
  }
  if (sdk::compute_type(stored.type) == TENON_TYPE_F32) {
    return elements(stored.type, kElements, [&](int64_t) {
      return sdk::Scalar::of(static_cast<float>(random() % 2001) / 2000 - 0.5F);
    });
  }
  for (const Node& node : nodes) {
    if (node.op == TENON_OP_ATTENTION && node.input(3).storage == storage) {
      return elements(stored.type, 1, [&](int64_t) { return sdk::Scalar{length_of(graph, node)}; });
    }
    if (node.op == TENON_OP_ATTENTION && node.input(5).storage == storage) {
      return pages_of(graph, node);
    }
    if (node.op == TENON_OP_INDEXED_MATMUL) {
      const int64_t experts = std::max<int64_t>(node.inputs[1].shape[0].factor, 1);
      return elements(stored.type, kElements, [&](int64_t) {
        return sdk::Scalar{static_cast<int64_t>(random() >> 8) % experts};
      });
    }
    // Indices and positions are distinct. As starts, they give the last sequence most queries.
    if (node.op != TENON_OP_MAP && sdk::is_index(stored.type) &&
        std::ranges::count(node.inputs, storage, &View::storage) > 0) {
      const auto count = static_cast<int64_t>(graph.bytes(storage)) / sdk::type_bytes(stored.type);
      return elements(stored.type, std::max<int64_t>(count, 1),
                      [](int64_t i) { return sdk::Scalar{i}; });
    }
  }
  return elements(stored.type, kElements, [&](int64_t) {
    return sdk::Scalar{static_cast<int64_t>(random() % (stored.type == TENON_TYPE_BOOL ? 2 : 7))};
  });
}

}  // namespace tenon::core
