// A tensor of a file that is being written, and how it follows from a tensor of the model.
#pragma once

#include <functional>
#include <span>

#include "files/weights.hpp"

namespace tenon::models {

/// Its rows come in *pieces*, such as the matrix of each expert. A piece is made only when it is
/// written, so a change costs memory for one at a time.
struct Conversion {
  /// Whether `of` takes a tensor: any but a folder's quantized matrix, unless that is a stack of
  /// experts in MXFP4.
  static bool takes(const Weight& source);
  static Conversion of(std::string name, const Weight& source);
  static Conversion of(std::string name, std::vector<float> values);

  Conversion named(std::string other) const;
  /// For a tensor of one piece. The other changes then still see that piece's own shape.
  Conversion reshaped(Shape other) const;
  /// Cuts a matrix into so many, each of which is a piece.
  Conversion stacked(int64_t count) const;
  /// These two change each matrix, which holds plain floats.
  Conversion transposed() const;
  Conversion with_columns(std::vector<int64_t> order) const;
  /// Row i of each matrix, or value i of a vector, is the old one of number order[i].
  Conversion with_rows(std::vector<int64_t> order) const;
  /// In f32.
  Conversion with_values(const std::function<double(double)>& change) const;

  std::string name;
  Shape shape;
  TenonFormat format = 0;     // of the pieces
  bool keeps_format = false;  // whatever type the file has
  int64_t piece_count = 1;
  std::function<Weight(int64_t)> piece;
};

using Conversions = std::vector<Conversion>;

/// `count` numbers from `first` on.
std::vector<int64_t> numbers_from(int64_t first, int64_t count, int64_t step = 1);

}  // namespace tenon::models
