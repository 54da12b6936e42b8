// From a model and its options to an executable, for a session and for an engine.
#pragma once

#include "layers/decoder.hpp"
#include "tenon/models.h"

namespace tenon::models {

/// That of the layers whose values fit it.
TenonType cache_type_of(const Context& context, const Model& model,
                        const TenonSessionOptions& options);
/// Checks the options, and fills in their defaults. The result has no pages.
CacheSettings cache_settings(const Context& context, const Model& model,
                             const TenonSessionOptions& options);

/// Each has a row for each chosen token. The states are those after the final norm.
enum ModelOutput : uint8_t { kLogits, kLikeliest, kStates, kModelOutputs };

/// Adds the model's layers and outputs to the decoder's graph, and compiles that.
Executable compile_model(const Context& context, Decoder& decoder, const CacheSettings& cache,
                         TenonPrecision precision, std::span<const int64_t> expected);

}  // namespace tenon::models
