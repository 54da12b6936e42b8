// The graph of one run of a model: what each family writes its layers with.
#pragma once

#include "families/model.hpp"
#include "quantized/products.hpp"
#include "tenon/tenon.hpp"

namespace tenon::models {

struct CacheSettings {
  std::vector<TenonType> types;  // of each layer
  int64_t length;
  int64_t sequences = 1;
};

/// A run has as many tokens for each of its sequences. The graph's inputs are, in order: the
/// tokens, their positions, the length of each sequence with them, and the rows whose logits are
/// wanted; and if the cache has several sequences, the tokens' rows in it and the sequences'
/// numbers. Activations are f32 [tokens, width]. Tensors go by their GGUF names, with "#" for the
/// current layer.
class Decoder {
 public:
  Decoder(const Model& described, CacheSettings cache, int64_t most_tokens);

  bool has(std::string_view name) const;
  /// Refuses a tensor that is missing or of another shape.
  Value weight(std::string_view name, const Shape& shape);
  /// Rows of a table, which a step reads one of.
  Value look_up(std::string_view name, int64_t row_count, const Value& indices);
  /// With the bias, if the model has one.
  Value linear(const Value& x, std::string_view name, int64_t outputs);
  Value activation(const Value& x) const;
  /// [tokens, count * head size] as [tokens, count, head size].
  Value heads(const Value& x) const;
  /// Stores the keys and values in this layer's cache, and attends over it.
  Value attend(const Value& queries, const Value& keys, const Value& values);
  /// Through the output matrix, which may be the embedding.
  Value to_vocabulary(const Value& x);

  /// Refuses a tensor of a layer that the graph has not read: the model is not what it is taken
  /// for.
  void require_all_used() const;
  /// What a step of one token reads of the weights.
  uint64_t step_bytes() const;

  const Model& model;
  Graph graph;
  Value tokens;
  Value positions;
  Value length;
  Value rows;
  Value states;  // what `to_vocabulary` was given
  int64_t layer = 0;
  /// The graph will not run, so it needs no repacked weights.
  bool only_checks = false;

 private:
  struct Loaded {
    MatrixValues values;
    uint64_t step_bytes = 0;
  };

  Value project(const Value& x, const MatrixValues& matrix, std::string_view name, int64_t outputs);
  MatrixValues values_of(const std::string& name, const Weight& stored);
  Loaded& load(std::string_view name, const Shape& shape, int64_t share);

  CacheSettings cache_;
  Dim sequences_ = 1;
  Value places_;
  Value pages_;
  std::map<std::string, Loaded> loaded_;
  QuantizedConstants quantized_;
};

}  // namespace tenon::models
