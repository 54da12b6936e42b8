// The types that a model can be written in. Most give a few matrices more bits than the rest.
#pragma once

#include "files/gguf.hpp"
#include "model/model.hpp"

namespace tenon::models {

class Mix {
 public:
  /// `name` is one of llama.cpp's, in either case. A pure mix gives all matrices one type.
  Mix(std::string_view name, bool pure);

  /// Null past the last.
  static const char* name_at(size_t index);
  /// GGUF's number for a file of this mix.
  int64_t file_type() const;
  /// For the matrix of this name in GGUF, whose rows have `length` values.
  const TensorType& type_of(const Model& model, const std::string& name, int64_t length) const;

 private:
  const struct Recipe& recipe_;
  bool pure_;
};

}  // namespace tenon::models
