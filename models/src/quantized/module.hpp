// The tensors that together are one quantized matrix: those of a module, in PyTorch's words.
#pragma once

#include <functional>

#include "error.hpp"
#include "quantized/matrix.hpp"

namespace tenon::models {

/// It takes tensors out of the model's, and refuses one that is missing or does not fit.
class Module {
 public:
  /// A part's tensor is named `prefix` and the part.
  Module(Weights& weights, std::string prefix, std::string folder)
      : weights_(weights), prefix_(std::move(prefix)), folder_(std::move(folder)) {}

  std::string name() const { return prefix_.substr(0, prefix_.size() - 1); }
  bool has(std::string_view part) const { return weights_.contains(text(prefix_, part)); }
  /// It leaves the tensor in place. Its shape is checked only when it is taken.
  const Weight& peek(std::string_view part) const;
  /// The two sizes of a tensor, each of which is at least 1.
  std::pair<int64_t, int64_t> sizes(std::string_view part) const;

  /// `types` are in safetensors' words. Axes of size 1 do not count in the shape.
  Weight take(std::string_view part, const std::vector<std::string_view>& types,
              const Shape& shape);
  PackedCodes take_words(std::string_view part, const Packing& packing, int64_t rows,
                         int64_t columns);
  std::vector<int64_t> take_integers(std::string_view part, int64_t count);
  Scales take_scales(std::string_view part, const Shape& shape, bool transposed = false);
  /// Sets the sizes and the codes of a matrix that has an FP8 byte for each value.
  void take_fp8(std::string_view part, QuantizedMatrix& matrix);
  /// Sets the matrix's order from the group numbers of its columns.
  void set_order(std::string_view part, const std::vector<int64_t>& numbers,
                 QuantizedMatrix& matrix) const;

  /// Gives the model the matrix, as a tensor of this name and shape.
  void finish(const std::string& name, const Shape& shape, QuantizedMatrix matrix);

  template <class... Parts>
  [[noreturn]] void refuse(std::string_view part, const Parts&... cause) const {
    models::refuse(folder_, "the tensor ", prefix_, part, cause...);
  }

 private:
  Weights& weights_;
  std::string prefix_;
  std::string folder_;
  std::vector<std::string> keys_;  // of the tensors that were taken
  uint64_t bytes_ = 0;
};

/// Replaces the tensors of each quantized module by the matrix that `read` makes of them. The
/// tensors say which modules those are, so one that a method leaves alone needs no list.
void read_modules(Weights& weights, const std::string& folder,
                  const std::function<QuantizedMatrix(Module&)>& read);

}  // namespace tenon::models
