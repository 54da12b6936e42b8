// What families write GGUF's keys with.
#pragma once

#include <cmath>

#include "files/gguf_writer.hpp"
#include "model/model.hpp"
#include "writing/conversion.hpp"

namespace tenon::models {

/// The keys of a folder's model. A family gets them with all that its kinds of layer call for.
struct WrittenKeys {
  std::string architecture;
  GgufKeys own;  // without the architecture's name, which comes before them in the file
  GgufKeys& others;

  /// `value(layer)` for each layer, as one number if they are all equal.
  void set_per_layer(const std::string& key, const Model& model,
                     const std::function<int64_t(const Layer&)>& value);
  /// The window, and which layers have it unless that is all but each `period`th. A period of 0
  /// always lists them.
  void set_sliding_layers(const Model& model, int64_t period);
};

/// Whether two settings agree but for the rounding of a file's f32.
inline bool nearly_equal(double a, double b) { return std::abs(a - b) <= 1e-5 * std::abs(a); }

/// That of the first layer that has a window, or that has none. It may be null.
const Attention* first_attention(const Model& model, bool slides);
/// 0 for a layer without attention.
int64_t key_heads_of(const Layer& layer);
/// What the usual keys and the tensor rope_freqs hold: the RoPE of the layers without a window, if
/// there are any.
std::optional<RopeSettings> rope_in_gguf(const Model& model);

// For Family::unknown_to_gguf. llama.cpp loads these tensors for few architectures.

const char* unknown_biases(const Model& model);
const char* unknown_rope_divisors(const Model& model);
/// Either of the two.
const char* unknown_beyond_llama(const Model& model);

}  // namespace tenon::models
