// The graph of one run of a model, and the weights that its layers are written with.
#pragma once

#include "layers/caches.hpp"
#include "model/model.hpp"
#include "quantized/products.hpp"

namespace tenon::models {

/// Activations are f32 [tokens, width]. Tensors go by their GGUF names, with "#" for the current
/// layer. One that is missing or of another shape is refused.
class Decoder {
 public:
  /// Some rows of a merged matrix, or a matrix of this name if the file has no merged one.
  struct Part {
    std::string_view name;
    int64_t outputs;
  };

  Decoder(const Model& described, CacheSettings cache);
  Decoder(const Decoder&) = delete;
  Decoder& operator=(const Decoder&) = delete;

  /// Builds a graph that will not run. That checks each tensor, and refuses one of a layer that the
  /// graph does not read: the model is not what it is taken for.
  static void check(const Model& model);
  /// The caches that such a graph would have.
  static CacheLayout layout_of(const Model& model, CacheSettings cache);

  const Layer& settings() const { return model.layers[layer]; }
  bool has(std::string_view name) const;
  Value weight(std::string_view name, const Shape& shape);
  /// A small tensor in f32, with `change` applied to each value. Only its size must fit the shape.
  Value floats(std::string_view name, const Shape& shape,
               const std::function<double(double)>& change = {});
  /// Rows of a table, which a step reads few of.
  Value look_up(std::string_view name, const Shape& shape, const Value& indices);
  /// The embeddings of the run's tokens.
  Value embed();
  /// With the bias, if the model has one.
  Value linear(const Value& x, std::string_view name, int64_t outputs);
  std::vector<Value> linear_parts(const Value& x, std::string_view merged,
                                  const std::vector<Part>& parts);
  /// x is [tokens, 1 or used, inputs], and `chosen` [tokens, used]. Gives [tokens, used, outputs].
  Value linear_of_experts(const Value& x, std::string_view name, int64_t outputs,
                          const Value& chosen);
  /// The RMS norm along the last axis.
  Value norm(const Value& x, std::string_view name);
  /// Turns [tokens, heads, size] to these positions, or to those of the run.
  Value rotate(const Value& x, const Rope& rope, const Value& positions = {});
  /// Through the output matrix, which may be the embedding.
  Value to_vocabulary(const Value& x);

  /// What a step of one token reads of the weights.
  uint64_t step_bytes() const;

  const Model& model;
  Graph graph;
  Inputs inputs;
  Caches caches;
  Value states;  // what `to_vocabulary` was given
  int64_t layer = 0;

 private:
  struct Loaded {
    MatrixValues values;
    uint64_t step_bytes = 0;
  };

  const Weight& stored(std::string_view name) const;
  const Weight& stored(std::string_view name, const Shape& shape) const;
  MatrixValues values_of(const std::string& name, const Weight& tensor);
  /// A step reads so many of the entries along the first axis; 0 stands for all.
  const MatrixValues& load(std::string_view name, const Shape& shape, int64_t entries_read = 0);
  Value project(const Value& x, const MatrixValues& matrix, std::string_view name, int64_t outputs);
  Value rows_of(std::string_view name, const Shape& shape, int64_t first, int64_t count);

  /// The graph will not run, so it needs no weights that are repacked or copied.
  bool only_checks_ = false;
  std::map<std::string, Loaded> loaded_;
  std::map<const Rope*, Value> frequencies_;
  QuantizedConstants quantized_;
};

Value activate(const Value& x, Activation activation);
/// [tokens, count * size] as [tokens, count, size], and back.
Value split_heads(const Value& x, int64_t size);
Value join_heads(const Value& x);

}  // namespace tenon::models
