#include "model/model.hpp"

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

void Model::set_layer_count(int64_t count) {
  // Each layer has tensors, so a damaged count costs no more memory than the file justifies.
  layers.resize(std::min<size_t>(count, weights.size()));
}

std::shared_ptr<const Rope> Model::make_rope(const RopeSettings& settings) {
  Rope rope = Rope::from(settings, path);
  context_length = std::max(context_length, settings.scaled_context());
  return std::make_shared<const Rope>(std::move(rope));
}

const Rope* Model::first_rope() const {
  for (const Layer& layer : layers) {
    if (const Attention* attention = layer.attention(); attention != nullptr && attention->rope) {
      return attention->rope.get();
    }
  }
  return nullptr;
}

int64_t Model::short_context_length() const {
  const Rope* rope = first_rope();
  const bool changes = rope != nullptr && !rope->long_frequencies.empty();
  return changes ? std::llround(std::min(rope->settings.original_context,
                                         static_cast<double>(context_length)))
                 : context_length;
}

void Model::mark_spare(const std::string& prefix) {
  for (auto each = weights.lower_bound(prefix);
       each != weights.end() && each->first.starts_with(prefix); ++each) {
    spare_tensors.insert(each->first);
  }
}

std::string with_layer(std::string name, int64_t layer) {
  if (const size_t mark = name.find('#'); mark != std::string::npos) {
    name.replace(mark, 1, std::to_string(layer));
  }
  return name;
}

std::string Model::name_in_files(std::string_view name, int64_t layer) const {
  if (!from_folder) {
    return with_layer(std::string(name), layer);
  }
  std::vector<std::string> candidates;
  for (const std::string_view stem : {name, name.substr(0, name.rfind('.'))}) {
    for (const Name& known : family.names) {
      if (known.in_gguf == stem) {
        candidates.push_back(with_layer(known.in_folder, layer).append(name.substr(stem.size())));
      }
    }
  }
  for (const std::string& full : candidates) {
    // A checkpoint of the bare model lacks the first part of each name.
    for (const std::string& each : {full, full.substr(full.find('.') + 1)}) {
      if (weights.contains(each)) {
        return each;
      }
    }
  }
  return candidates.empty() ? with_layer(std::string(name), layer) : candidates[0];
}

const Weight* Model::find(std::string_view name, int64_t layer) const {
  const auto found = weights.find(name_in_files(name, layer));
  return found == weights.end() ? nullptr : &found->second;
}

}  // namespace tenon::models
