#include "model/family.hpp"

#include <algorithm>

#include "error.hpp"

namespace tenon::models {

std::optional<Family> family_in_folder(std::string_view model_type, std::string_view text_type) {
  for (Family& each : all_families()) {
    const bool wrapped = std::ranges::count(each.wrappers, model_type) > 0 &&
                         (text_type.empty() || text_type == each.model_type);
    if (each.read_config != nullptr && (each.model_type == model_type || wrapped)) {
      return std::move(each);
    }
  }
  return std::nullopt;
}

std::optional<Family> family_in_gguf(std::string_view architecture) {
  for (Family& each : all_families()) {
    if (each.read_keys != nullptr && each.name_in_gguf == architecture) {
      return std::move(each);
    }
  }
  return std::nullopt;
}

void refuse_architecture(std::string_view name, const std::string& file, bool in_folder) {
  std::string known;
  for (const Family& each : all_families()) {
    if (in_folder ? each.read_config != nullptr : each.read_keys != nullptr) {
      known += text(known.empty() ? "" : ", ", in_folder ? each.model_type : each.name_in_gguf);
    }
  }
  refuse(file, "the architecture \"", name, "\" is not supported; these are: ", known);
}

}  // namespace tenon::models
