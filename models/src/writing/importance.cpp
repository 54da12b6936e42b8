// Both kinds of file hold each column's sum of squared inputs. Only the ratios within a matrix
// matter, so the counts beside them are not read.
#include "writing/importance.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <utility>

#include "error.hpp"
#include "files/gguf.hpp"
#include "files/input_files.hpp"
#include "files/limits.hpp"

namespace tenon::models {

Importance::Importance(const std::filesystem::path& path) : path_(path) {
  InputFiles().open([&] {
    if (const MappedFile file(path); file.bytes().starts_with("GGUF")) {
      read_gguf();
    } else {
      read_dat(file);
    }
  });
  if (columns_.empty()) {
    refuse(path_, "is no importance matrix: make one with llama-imatrix");
  }
}

void Importance::read_gguf() {
  constexpr std::string_view kSuffix = ".in_sum2";
  for (const auto& [name, sums] : Gguf(path_).weights()) {
    if (name.ends_with(kSuffix) && sums.type_name == "F32") {
      add(name.substr(0, name.size() - kSuffix.size()), sums.bytes);
    }
  }
}

void Importance::read_dat(const MappedFile& file) {
  uint64_t position = 0;
  const auto take = [&](uint64_t bytes) {
    return file.range(std::exchange(position, position + bytes), bytes, "an importance matrix");
  };
  const auto count = [&] {
    uint32_t number = 0;
    std::memcpy(&number, take(sizeof number).data(), sizeof number);
    return uint64_t{number};
  };
  const uint64_t entries = count();
  for (uint64_t i = 0; i < entries && entries <= limits::kTensors.most; ++i) {
    const std::string name(take(count()));
    count();  // of the calls that were summed
    add(name, take(count() * sizeof(float)));
  }
}

void Importance::add(const std::string& matrix, std::string_view floats) {
  std::vector<float>& columns = columns_[matrix] = std::vector<float>(floats.size() / 4);
  floats.copy(reinterpret_cast<char*>(columns.data()), floats.size());
  if (!std::ranges::all_of(columns, [](float each) { return std::isfinite(each) && each >= 0; })) {
    refuse(path_, "the importance of ", matrix, " is negative or not finite");
  }
}

std::span<const float> Importance::of(const std::string& matrix, const Shape& shape,
                                      int64_t row) const {
  const auto found = columns_.find(matrix);
  if (found == columns_.end()) {
    return {};
  }
  const bool of_experts = shape.size() == 3;
  const int64_t columns = of_experts ? shape[0] * shape[2] : shape.back();
  if (std::ssize(found->second) != columns) {
    refuse(path_, "was made for another model: its ", matrix, " has ", found->second.size(),
           " columns, and this model's has ", columns);
  }
  const std::span own =
      std::span(found->second).subspan(of_experts ? row / shape[1] * shape[2] : 0, shape.back());
  // An expert that the text never reached has only zeros.
  return of_experts && std::ranges::max(own) == 0 ? std::span<const float>() : own;
}

void Importance::require_fit(const std::vector<std::pair<std::string, Weight>>& tensors) const {
  const auto covered = std::ranges::count_if(tensors, [&](const auto& each) {
    return each.second.shape.size() == 2 && !of(each.first, each.second.shape, 0).empty();
  });
  if (covered == 0 && !columns_.empty()) {
    refuse(path_, "was made for another model: it names none of this model's matrices");
  }
}

}  // namespace tenon::models
