#include "hub/selection.hpp"

#include <algorithm>
#include <array>
#include <fstream>
#include <nlohmann/json.hpp>

#include "environment.hpp"

namespace tenon::host {
namespace {

constexpr std::array kSettingsFiles{
    "config.json",           "generation_config.json",  "tokenizer.json",
    "tokenizer_config.json", "special_tokens_map.json", "added_tokens.json",
    "chat_template.jinja",   "chat_template.json"};
constexpr std::string_view kGguf = ".gguf";

/// STEM.gguf, or STEM-00002-of-00003.gguf.
struct GgufName {
  static constexpr size_t kDigits = 5;
  static constexpr std::string_view kShardPattern = "-#####-of-#####";

  explicit GgufName(const std::string& name) : stem(name.substr(0, name.size() - kGguf.size())) {
    const size_t start = stem.size() - std::min(stem.size(), kShardPattern.size());
    const auto fits = [](unsigned char each, unsigned char wanted) {
      return wanted == '#' ? std::isdigit(each) != 0 : each == wanted;
    };
    if (std::ranges::equal(stem.substr(start), kShardPattern, fits)) {
      number = std::stoi(stem.substr(start + 1, kDigits));
      count = std::stoi(stem.substr(stem.size() - kDigits));
      stem.resize(start);
    }
  }

  std::string shard(int which) const {
    const auto digits = [](int value) { return std::to_string(100000 + value).substr(1); };
    return stem + '-' + digits(which) + "-of-" + digits(count) + std::string(kGguf);
  }

  std::string stem;
  int number = 1;
  int count = 0;  // 0 unless it is split
};

/// Leaves out later shards, and the files that accompany a model: projectors of images, and
/// importance matrices.
std::vector<std::string> gguf_models(const FileNames& files, const std::string& folder) {
  std::vector<std::string> models;
  std::ranges::copy_if(files, std::back_inserter(models), [&](const std::string& file) {
    return file.starts_with(folder) && file.ends_with(kGguf) && GgufName(file).number == 1 &&
           file.find("mmproj") == std::string::npos && !file.ends_with("imatrix.gguf");
  });
  return models;
}

/// Those whose name ends in the quantization, or else those that have it as a word elsewhere.
std::vector<std::string> of_quantization(const std::vector<std::string>& models,
                                         const std::string& quantization) {
  const std::string wanted = lower_case(quantization);
  std::vector<std::string> at_end;
  std::vector<std::string> elsewhere;
  for (const std::string& model : models) {
    const std::string stem = '/' + lower_case(GgufName(model).stem);
    for (size_t at = 0; (at = stem.find(wanted, at + 1)) != std::string::npos;) {
      const char after = stem[at + wanted.size()];
      if (std::isalnum(static_cast<unsigned char>(stem[at - 1])) == 0 && after != '_' &&
          std::isalnum(static_cast<unsigned char>(after)) == 0) {
        std::vector<std::string>& found = after == '\0' ? at_end : elsewhere;
        if (found.empty() || found.back() != model) {
          found.push_back(model);
        }
      }
    }
  }
  return at_end.empty() ? elsewhere : at_end;
}

std::string with_choices(const HubName& name, const std::string& cause,
                         const std::vector<std::string>& models) {
  std::string line = name.text + ": " + cause;
  for (const std::string& model : models) {
    line += " /" + model;
  }
  return line + (models.empty() ? " none" : "");
}

Selection select_file(const HubName& name, const FileNames& files, const std::string& file) {
  Selection chosen{file, {file}};
  if (file.ends_with(".onnx")) {
    // Exporters name external data so.
    std::ranges::copy_if(files, std::back_inserter(chosen.files), [&](const std::string& other) {
      return other.starts_with(file + "_data") || other.starts_with(file + ".data");
    });
  } else if (file.ends_with(kGguf)) {
    const GgufName split(file);
    for (int which = 1; which <= split.count; ++which) {
      if (!files.contains(split.shard(which))) {
        throw std::runtime_error(name.text + " lacks the shard " + split.shard(which));
      }
      if (which != split.number) {
        chosen.files.push_back(split.shard(which));
      }
    }
  }
  return chosen;
}

}  // namespace

Selection select_files(const HubName& name, const FileNames& files, Parts parts) {
  if (files.contains(name.path) && name.quantization.empty()) {
    return select_file(name, files, name.path);
  }
  const std::string folder = name.path.empty() ? "" : name.path + '/';
  if (!folder.empty() && std::ranges::none_of(files, [&](const std::string& file) {
        return file.starts_with(folder);
      })) {
    throw std::runtime_error(with_choices(
        name, "there is no such file or folder; the GGUF files are:", gguf_models(files, "")));
  }
  const std::string single = folder + "model.safetensors";
  const std::string weights = files.contains(single) ? single : single + ".index.json";
  std::vector<std::string> models = gguf_models(files, folder);
  if (!name.quantization.empty()) {
    std::vector<std::string> matching = of_quantization(models, name.quantization);
    if (matching.empty()) {
      throw std::runtime_error(
          with_choices(name, "no file has this quantization; the GGUF files are:", models));
    }
    models = std::move(matching);
  } else if (files.contains(weights)) {
    models.clear();
  }
  if (models.size() > 1) {
    throw AmbiguousName(with_choices(name, "add a file to the name, one of:", models));
  }
  if (models.size() == 1) {
    return select_file(name, files, models[0]);
  }

  Selection chosen{name.path, {}};
  for (const char* each : kSettingsFiles) {
    if (files.contains(folder + each)) {
      chosen.files.push_back(folder + each);
    }
  }
  for (const std::string& each : files) {
    if (each.starts_with(folder + "additional_chat_templates/") && each.ends_with(".jinja")) {
      chosen.files.push_back(checked_path(each, "file name"));
    }
  }
  const bool has_json = files.contains(folder + "tokenizer.json");
  const bool has_model = files.contains(folder + "tokenizer.model");
  if (!has_json && has_model) {
    chosen.files.push_back(folder + "tokenizer.model");
  }
  if (parts == Parts::Tokenizer) {
    if (!has_json && !has_model) {
      throw std::runtime_error(name.text +
                               " has neither tokenizer.json, nor tokenizer.model, nor a GGUF file");
    }
    return chosen;
  }
  if (!files.contains(weights)) {
    throw std::runtime_error(name.text +
                             " has neither model.safetensors, nor its index, nor a GGUF file");
  }
  chosen.files.push_back(weights);
  chosen.index = weights != single ? weights : "";
  return chosen;
}

FileNames indexed_shards(const std::filesystem::path& snapshot, const std::string& index) {
  const std::string folder = index.substr(0, index.rfind('/') + 1);
  try {
    FileNames names;
    const auto content = nlohmann::json::parse(std::ifstream(snapshot / index));
    for (const nlohmann::json& shard : content.at("weight_map")) {
      names.insert(folder + checked_name(shard.get<std::string>(), "file name"));
    }
    return names;
  } catch (const nlohmann::json::exception&) {
    throw std::runtime_error((snapshot / index).string() +
                             " is no JSON with a weight_map of file names");
  }
}

}  // namespace tenon::host
