#include "families/model.hpp"

#include <algorithm>
#include <cmath>

#include "error.hpp"

namespace tenon::models {

namespace fs = std::filesystem;

std::optional<fs::path> folder_of(const fs::path& path) {
  if (!fs::exists(fs::symlink_status(path))) {
    refuse(path, "there is no such file or folder");
  }
  if (fs::is_directory(path)) {
    return path;
  }
  if (path.extension() == ".safetensors" && path.stem() != "model" &&
      path.stem().string().find("-of-") == std::string::npos) {
    refuse(path,
           "a folder's weights are model.safetensors or its shards: rename this file, or name the "
           "folder");
  }
  const bool beside = path.extension() == ".safetensors" || path.extension() == ".json";
  return beside ? std::optional(path.has_parent_path() ? path.parent_path() : ".") : std::nullopt;
}

Model Model::open(const fs::path& path) {
  const std::optional<fs::path> folder = folder_of(path);
  Model model = folder ? read_folder_model(*folder) : read_gguf_model(path);
  if (model.heads % model.key_heads != 0) {
    refuse(model.path, "its ", model.key_heads, " key heads do not divide its ", model.heads,
           " heads");
  }
  if (!(model.epsilon >= 0)) {
    refuse(model.path, "the epsilon of its norms cannot be ", model.epsilon);
  }
  const std::string name = model.name_in_files("token_embd.weight", 0);
  const auto embedding = model.weights.find(name);
  if (embedding == model.weights.end() || embedding->second.shape.size() != 2) {
    refuse(model.path, "has no matrix ", name);
  }
  model.vocabulary = checked_size(embedding->second.shape[0], "the vocabulary", model.path);
  return model;
}

void Model::set_architecture(std::string name, const std::string& file) {
  std::string known;
  for (const Family& each : {llama_family(), gpt2_family()}) {
    if (std::ranges::count(each.architectures, name) > 0) {
      architecture = std::move(name);
      family = each;
      return;
    }
    for (const std::string_view other : each.architectures) {
      known += text(known.empty() ? "" : ", ", other);
    }
  }
  refuse(file, "the architecture \"", name, "\" is not supported; these are: ", known);
}

std::string Model::name_in_files(std::string_view name, int64_t layer) const {
  const size_t dot = name.rfind('.');
  const auto known = std::ranges::find(family.names, name.substr(0, dot),
                                       [](const auto& pair) { return pair.first; });
  std::string full = from_folder && known != family.names.end()
                         ? text(known->second, name.substr(dot))
                         : std::string(name);
  if (const size_t mark = full.find('#'); mark != std::string::npos) {
    full.replace(mark, 1, std::to_string(layer));
  }
  // A checkpoint of the bare model lacks the first part of each name.
  const std::string bare = full.substr(full.find('.') + 1);
  return from_folder && !weights.contains(full) && weights.contains(bare) ? bare : full;
}

int64_t checked_size(std::optional<double> value, std::string_view key, const std::string& file) {
  if (!value) {
    refuse(file, key, " is missing");
  }
  if (!(*value >= 1 && *value <= 1 << 28) || *value != std::floor(*value)) {
    refuse(file, key, " cannot be ", *value);
  }
  return static_cast<int64_t>(*value);
}

}  // namespace tenon::models
