// /v1/embeddings
#include <cmath>

#include "server/openai/settings.hpp"

namespace tenon::host {
namespace {

constexpr size_t kMostInputs = 2048;

std::string base64_of(std::span<const std::byte> bytes) {
  constexpr std::string_view kDigits =
      "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  std::string text;
  for (size_t at = 0; at < bytes.size(); at += 3) {
    const size_t count = std::min<size_t>(3, bytes.size() - at);
    uint32_t group = 0;
    for (size_t i = 0; i < count; ++i) {
      group |= std::to_integer<uint32_t>(bytes[at + i]) << (16 - 8 * i);
    }
    for (size_t i = 0; i < 4; ++i) {
      text += i <= count ? kDigits[group >> (18 - 6 * i) & 63U] : '=';
    }
  }
  return text;
}

void normalize(std::vector<float>& values) {
  double squares = 0;
  for (const double value : values) {
    squares += value * value;
  }
  if (!std::isfinite(squares)) {
    throw ApiError(500, "the model's output is not finite");
  }
  for (float& value : values) {
    value = squares > 0 ? static_cast<float>(value / std::sqrt(squares)) : 0;
  }
}

class EmbeddingsReply final : public Reply {
 public:
  EmbeddingsReply(Members& body, const ServedModel& model, size_t count)
      : name_(model.name), dimensions_(body.count("dimensions", 1, INT32_MAX)), entries_(count) {
    const std::string format = body.text("encoding_format").value_or("float");
    if (format != "float" && format != "base64") {
      body.refuse("encoding_format", R"(must be "float" or "base64")");
    }
    in_base64_ = format == "base64";
  }

  void take(size_t part, const Update& update) override {
    if (update.kind == TENON_UPDATE_END) {
      tokens_ += update.prompt_tokens;
    } else if (update.kind == TENON_UPDATE_EMBEDDING) {
      entries_[part] = JsonText::object(
          {{"object", "embedding"}, {"index", part}, {"embedding", written(update.embedding)}});
    }
  }

  size_t bytes_added(size_t part, const Update& update) const override {
    return update.kind == TENON_UPDATE_EMBEDDING ? entries_[part].text().size() : 0;
  }

  /// The entries may be a hundred megabytes, and so each is copied only once.
  std::string finish() override {
    const JsonText usage =
        JsonText::object({{"prompt_tokens", tokens_}, {"total_tokens", tokens_}});
    std::string body = JsonText::object({{"object", "list"}, {"model", name_}, {"usage", usage}})
                           .set("data", JsonText::list())
                           .text();
    constexpr std::string_view kEnd = "]}";
    size_t bytes = body.size();
    for (const JsonText& entry : entries_) {
      bytes += entry.text().size() + 1;
    }
    body.resize(body.size() - kEnd.size());
    body.reserve(bytes);
    for (JsonText& entry : entries_) {
      body.append(std::exchange(entry, nullptr).text()).append(1, ',');
    }
    body.pop_back();
    body += kEnd;
    return body;
  }

 private:
  JsonText written(std::vector<float> values) const {
    if (dimensions_ > std::ssize(values)) {
      throw ApiError(400, "dimensions is more than the model's " + std::to_string(values.size()),
                     "", "dimensions");
    }
    values.resize(dimensions_.value_or(values.size()));
    normalize(values);
    if (in_base64_) {
      return base64_of(std::as_bytes(std::span(values)));
    }
    JsonText list = JsonText::list();
    for (const float value : values) {
      list.push(value);
    }
    return list;
  }

  const std::string& name_;
  std::optional<int64_t> dimensions_;
  bool in_base64_ = false;
  std::vector<JsonText> entries_;
  int64_t tokens_ = 0;
};

}  // namespace

Plan plan_embeddings(Members& body, const ServedModel& model) {
  Plan plan;
  body.find("user");
  plan.settings["embed"] = model.pooling;
  plan.prompts = read_prompts(body, model, "input", kMostInputs);
  for (const Json& prompt : plan.prompts) {
    if (prompt.contains("text") && prompt["text"].get<std::string_view>().empty()) {
      body.refuse("input", "must hold no empty string");
    }
  }
  plan.reply = std::make_unique<EmbeddingsReply>(body, model, plan.prompts.size());
  return plan;
}

}  // namespace tenon::host
