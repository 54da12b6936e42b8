#include "model/towers.hpp"

#include <algorithm>

namespace tenon::models {
namespace {

constexpr std::string_view kTextModule = "language_model.";

bool is_in_text_module(std::string_view name) {
  return name.starts_with(kTextModule) || name.starts_with(text("model.", kTextModule));
}

}  // namespace

Json text_settings(const Json& whole) {
  const Json& inner = member(whole, "text_config");
  Json settings = inner.is_object() ? inner : Json::object();
  for (const char* key : {"quantization_config", "eos_token_id"}) {
    if (member(settings, key).is_null() && whole.contains(key)) {
      settings[key] = whole[key];
    }
  }
  if (member(whole, "tie_word_embeddings") == true) {
    settings["tie_word_embeddings"] = true;
  }
  return settings;
}

void drop_towers(Weights& weights) {
  const bool wrapped =
      std::ranges::any_of(weights, [](const auto& each) { return is_in_text_module(each.first); });
  std::erase_if(weights, [&](const auto& each) {
    const std::string& name = each.first;
    // "mtp" predicts further tokens.
    return name.starts_with("mtp.") ||
           (wrapped && !is_in_text_module(name) && !name.starts_with("lm_head."));
  });
}

void unwrap_text_model(Weights& weights) {
  Weights renamed;
  while (!weights.empty()) {
    auto tensor = weights.extract(weights.begin());
    if (std::string& name = tensor.key(); is_in_text_module(name)) {
      name.erase(name.find(kTextModule), kTextModule.size());
    }
    renamed.insert(std::move(tensor));
  }
  weights = std::move(renamed);
}

}  // namespace tenon::models
