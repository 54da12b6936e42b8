#include "generation/compiling.hpp"

#include <algorithm>

#include "error.hpp"
#include "generation/snapshots.hpp"
#include "layers/peaks.hpp"

namespace tenon::models {
namespace {

constexpr int64_t kDefaultContext = 4096;
constexpr int64_t kDefaultChunk = 512;
constexpr int64_t kChunkForExperts = 2048;
constexpr int64_t kMostSequences = 4096;

/// Each expert gets a small part of a chunk, and a GPU needs many rows for each matrix that it
/// reads. Where other sequences wait for the chunk, it stays short.
int64_t default_chunk(const Context& context, const Model& model,
                      const TenonSessionOptions& options) {
  const bool has_experts = std::ranges::any_of(
      model.layers, [](const Layer& layer) { return layer.experts.has_value(); });
  const bool on_cpu = context.device().info->device_class == TENON_CLASS_CPU;
  return has_experts && !on_cpu && options.sequence_count <= 1 ? kChunkForExperts : kDefaultChunk;
}

/// The cache is as exact as the arithmetic around it. A GPU rounds to f16 unless the weights are
/// f32. A CPU keeps more bits, so there an f16 cache would cause nearly all of a model's error.
TenonType default_cache_type(const Context& context, const Model& model) {
  bool narrow = false;
  for (const auto& [name, weight] : model.weights) {
    narrow = narrow || weight.format != 0 || weight.type == TENON_TYPE_F16 ||
             weight.type == TENON_TYPE_BF16 || weight.type == TENON_TYPE_F8_E4M3;
  }
  const bool on_cpu = context.device().info->device_class == TENON_CLASS_CPU;
  return narrow && !on_cpu ? TENON_TYPE_F16 : TENON_TYPE_F32;
}

/// f16 ends at 65,504, less a margin for rounded operands, and loses digits below 2⁻¹⁴. A bound
/// is some hundreds of times the values that occur.
bool fits_f16(double peak) { return peak == 0 || (peak >= 0x1p-6 && peak <= 64000); }

/// A layer whose keys or values could leave the range of f16 keeps them in f32.
std::vector<TenonType> cache_types_of_layers(const Model& model, TenonType type) {
  std::vector<TenonType> types(model.layers.size(), type);
  for (int64_t layer = 0; layer < std::ssize(types) && type == TENON_TYPE_F16; ++layer) {
    const CachePeaks peaks = cache_peaks(model, layer);
    types[layer] =
        fits_f16(peaks.keys) && fits_f16(peaks.values) ? type : TenonType{TENON_TYPE_F32};
  }
  return types;
}

/// Among the tokens that the model does not suppress.
Value likeliest_of(const Value& logits, const Decoder& decoder) {
  const Model& model = decoder.model;
  if (model.suppressed_tokens.empty()) {
    return argmax(logits);
  }
  std::vector<float> bias(model.vocabulary);
  std::string key = "tenon:suppression";
  for (const int32_t token : model.suppressed_tokens) {
    bias[token] = -std::numeric_limits<float>::infinity();
    key += text(" ", token);
  }
  return argmax(logits + decoder.graph.constant("suppression", {model.vocabulary}, bias, key));
}

}  // namespace

TenonType cache_type_of(const Context& context, const Model& model,
                        const TenonSessionOptions& options) {
  return options.cache_type != TENON_TYPE_NONE ? options.cache_type
                                               : default_cache_type(context, model);
}

CacheSettings cache_settings(const Context& context, const Model& model,
                             const TenonSessionOptions& options) {
  const TenonType type = cache_type_of(context, model, options);
  CacheSettings cache;
  cache.length = options.context_length != 0 ? options.context_length
                                             : std::min(model.context_length, kDefaultContext);
  cache.chunk = std::min(
      options.chunk_length != 0 ? options.chunk_length : default_chunk(context, model, options),
      cache.length);
  require(type <= TENON_TYPE_BF16 || type == TENON_TYPE_F8_E4M3,
          "the cache's type must be f32, f16, bf16 or f8_e4m3");
  require(cache.length > 0 && cache.length <= model.context_length, "a context of ", cache.length,
          " tokens is not possible: the model takes from 1 to ", model.context_length);
  require(cache.chunk > 0, "a chunk cannot have ", cache.chunk, " tokens");

  cache.sequences = std::max<int64_t>(options.sequence_count, 1);
  require(cache.sequences <= kMostSequences && cache.sequences * cache.length <= INT32_MAX,
          "a session cannot have ", cache.sequences, " sequences of ", cache.length, " tokens");
  cache.slots = Snapshots::slot_count(cache.sequences);
  cache.types = cache_types_of_layers(model, type);
  return cache;
}

Executable compile_model(const Context& context, Decoder& decoder, const CacheSettings& cache,
                         TenonPrecision precision, std::span<const int64_t> expected) {
  const Value logits = decoder.model.family.logits(decoder);
  decoder.graph.output("logits", logits);
  decoder.graph.output("likeliest", likeliest_of(logits, decoder));
  decoder.graph.output("states", decoder.states);
  try {
    return {context, decoder.graph, precision, {}, expected};
  } catch (const Error& error) {
    if (error.status() != TENON_OUT_OF_MEMORY) {
      throw;
    }
    const bool roomy = cache.pages > pages_for(cache.length) + 1;
    const std::string more =
        roomy                 ? text(" and its own size (", cache.pages * kPageTokens, " tokens)")
        : cache.sequences > 1 ? " and the number of sequences"
                              : "";
    throw Error(
        error.status(),
        text(error.what(), ". The state is the cache, which shrinks with the context length (",
             cache.length, ")", more,
             "; the constants are the weights, which shrink by quantizing"));
  }
}

}  // namespace tenon::models
