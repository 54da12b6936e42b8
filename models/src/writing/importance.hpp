// An importance matrix: how strongly a sample of text drives each column of a model's matrices.
#pragma once

#include <span>

#include "files/weights.hpp"

namespace tenon::models {

class Importance {
 public:
  /// Every column matters alike.
  Importance() = default;
  /// Reads what `llama-imatrix` writes: a GGUF file, or the older .dat.
  explicit Importance(const std::filesystem::path& path);

  /// For a row of a matrix, or of the experts' matrices. It is empty if the file lacks the tensor.
  /// Refuses an entry of another length.
  std::span<const float> of(const std::string& matrix, const Shape& shape, int64_t row) const;
  /// Refuses a file that was made for another model than the one with these tensors.
  void require_fit(const std::vector<std::pair<std::string, Weight>>& tensors) const;

 private:
  void read_gguf();
  void read_dat(const MappedFile& file);
  void add(const std::string& matrix, std::string_view floats);

  std::string path_;
  std::map<std::string, std::vector<float>> columns_;
};

}  // namespace tenon::models
