#include "families/model.hpp"

#include <algorithm>
#include <cmath>

#include "files/limits.hpp"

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
  Model model;
  InputFiles read;
  read.open([&] { model = folder ? read_folder_model(*folder) : read_gguf_model(path); });
  model.inputs = std::move(read);
  if (model.heads % model.key_heads != 0) {
    refuse(model.path, "its ", model.key_heads, " key heads do not divide its ", model.heads,
           " heads");
  }
  if (!(model.epsilon >= 0) || std::isinf(model.epsilon)) {
    refuse(model.path, "the epsilon of its norms cannot be ", model.epsilon);
  }
  const std::string name = model.name_in_files("token_embd.weight", 0);
  const auto embedding = model.weights.find(name);
  if (embedding == model.weights.end() || embedding->second.shape.size() != 2) {
    refuse(model.path, "has no matrix ", name);
  }
  model.vocabulary = checked_size(embedding->second.shape[0], "the vocabulary", model.path);
  std::erase_if(model.suppressed_tokens,
                [&](int32_t token) { return token < 0 || token >= model.vocabulary; });
  return model;
}

std::vector<std::string> Model::files() const {
  std::vector<std::string> all = inputs.paths();
  if (std::error_code unreadable; from_folder) {
    for (const fs::directory_entry& each : fs::directory_iterator(fs::absolute(path), unreadable)) {
      if (each.is_regular_file(unreadable) && std::ranges::count(all, each.path().string()) == 0) {
        all.push_back(each.path());
      }
    }
  }
  return all;
}

void Model::set_architecture(std::string name, const std::string& file) {
  std::vector<Family> all = llama_families();
  all.push_back(gpt2_family());
  std::string known;
  for (Family& each : all) {
    if (!from_folder && each.model_type != each.name_in_gguf) {
      continue;
    }
    if (each.model_type == name) {
      architecture = std::move(name);
      family = std::move(each);
      return;
    }
    known += text(known.empty() ? "" : ", ", each.model_type);
  }
  refuse(file, "the architecture \"", name, "\" is not supported; these are: ", known);
}

void Model::set_layer_count(int64_t count) {
  // Each layer has tensors, so a damaged count costs no more memory than the file justifies.
  layers.resize(std::min<size_t>(count, weights.size()));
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

const Weight* Model::find(std::string_view name, int64_t layer) const {
  const auto found = weights.find(name_in_files(name, layer));
  return found == weights.end() ? nullptr : &found->second;
}

}  // namespace tenon::models
