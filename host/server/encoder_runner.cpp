// An ONNX encoder, which takes the texts of all clients in batches.
#include <condition_variable>
#include <deque>
#include <filesystem>
#include <mutex>

#include "hub/hub.hpp"
#include "hub/name.hpp"
#include "server/encoder.hpp"
#include "server/members.hpp"
#include "server/runner.hpp"
#include "text_file.hpp"

namespace tenon::host {
namespace {

constexpr int64_t kUsualEncoderLength = 512;
constexpr std::string_view kPoolingFile = "1_Pooling/config.json";

class EncoderRunner final : public Runner {
 public:
  EncoderRunner(Encoder encoder, Tokenizer tokenizer, int64_t longest)
      : encoder_(std::move(encoder)), tokenizer_(std::move(tokenizer)), longest_(longest) {
    encoder_.embed(std::array{Tokens{0}});  // a model that cannot run fails at the start
  }

  uint64_t submit(const Json& request, uint64_t tag) override {
    Tokens tokens = request.contains("text")
                        ? tokenizer_.encode(request["text"].get_ref<const std::string&>())
                        : request["tokens"].get<Tokens>();
    if (tokens.empty()) {
      throw Error(TENON_INVALID_ARGUMENT, "the input is empty");
    }
    if (std::ssize(tokens) > longest_) {
      throw Error(TENON_INVALID_ARGUMENT, "the input has " + std::to_string(tokens.size()) +
                                              " tokens, and the context holds " +
                                              std::to_string(longest_) + ": split it");
    }
    const std::scoped_lock lock(mutex_);
    waiting_.push_back({++last_number_, tag, std::move(tokens)});
    changed_.notify_one();
    return last_number_;
  }

  void cancel(uint64_t request) override {
    const std::scoped_lock lock(mutex_);
    const auto found = std::ranges::lower_bound(waiting_, request, {}, &Text::number);
    if (found != waiting_.end() && found->number == request) {
      cancelled_.push_back({.tag = found->tag, .reason = TENON_END_CANCELLED});
      waiting_.erase(found);
      changed_.notify_one();
    }
  }

  void wake() override {
    const std::scoped_lock lock(mutex_);
    woken_ = true;
    changed_.notify_one();
  }

  TenonEngineInfo info() override {
    const std::scoped_lock lock(mutex_);
    TenonEngineInfo now{};
    now.running = running_;
    now.waiting = std::ssize(waiting_);
    return now;
  }

  void wait() override {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return woken_ || !waiting_.empty() || !cancelled_.empty(); });
    woken_ = false;
  }

  bool step(std::vector<Update>& updates) override {
    std::vector<Tokens> texts;
    std::vector<uint64_t> tags;
    std::unique_lock lock(mutex_);
    std::ranges::move(std::exchange(cancelled_, {}), std::back_inserter(updates));
    for (size_t longest = 0; !waiting_.empty(); waiting_.pop_front()) {
      Text& next = waiting_.front();
      if (!texts.empty() && !encoder_.can_join(texts.size(), longest, next.tokens.size())) {
        break;
      }
      longest = std::max(longest, next.tokens.size());
      texts.push_back(std::move(next.tokens));
      tags.push_back(next.tag);
    }
    running_ = std::ssize(texts);
    lock.unlock();
    if (!texts.empty()) {
      embed(texts, tags, updates);
    }
    lock.lock();
    running_ = 0;
    return !waiting_.empty();
  }

 private:
  struct Text {
    uint64_t number;
    uint64_t tag;
    Tokens tokens;
  };

  /// A batch that fails is halved, so that one client's bad token id fails no other's text.
  void embed(std::span<const Tokens> texts, std::span<const uint64_t> tags,
             std::vector<Update>& updates) {
    try {
      std::vector<std::vector<float>> embeddings = encoder_.embed(texts);
      for (size_t i = 0; i < texts.size(); ++i) {
        updates.push_back({.tag = tags[i],
                           .kind = TENON_UPDATE_EMBEDDING,
                           .embedding = std::move(embeddings[i])});
        updates.push_back({.tag = tags[i], .prompt_tokens = std::ssize(texts[i])});
      }
    } catch (...) {
      const ApiError error = current_api_error();
      if (error.code == "device_lost") {
        throw;
      }
      if (const size_t half = texts.size() / 2; half > 0) {
        embed(texts.first(half), tags.first(half), updates);
        embed(texts.subspan(half), tags.subspan(half), updates);
        return;
      }
      updates.push_back({.tag = tags[0],
                         .reason = TENON_END_FAILED,
                         .text = error.what(),
                         .is_clients_fault = error.status == 400});
    }
  }

  Encoder encoder_;
  const Tokenizer tokenizer_;
  const int64_t longest_;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Text> waiting_;
  std::vector<Update> cancelled_;
  uint64_t last_number_ = 0;
  int64_t running_ = 0;
  bool woken_ = false;
};

/// The folder with the tokenizer. Exporters put the model there, or in its subfolder onnx/.
std::filesystem::path encoder_folder(const std::string& model, const std::string& path) {
  if (model.starts_with("hf:")) {
    const std::string file = HubName(model).path;
    const std::string repository = model.substr(0, model.size() - file.size());
    locate_model(repository + "tokenizer.json");
    try {
      locate_model(repository + std::string(kPoolingFile));
    } catch (const std::runtime_error&) {  // NOLINT(bugprone-empty-catch): many have no such file
    }
    return path.substr(0, path.size() - file.size());
  }
  const std::filesystem::path folder = std::filesystem::absolute(path).parent_path();
  for (const std::filesystem::path& each : {folder, folder.parent_path()}) {
    if (std::filesystem::exists(each / "tokenizer.json")) {
      return each;
    }
  }
  throw std::runtime_error("an encoder needs its tokenizer.json, in " + folder.string() +
                           " or in the folder above");
}

/// As sentence-transformers has saved it.
std::string pooling_in(const std::filesystem::path& folder) {
  const std::string file = folder / kPoolingFile;
  if (!std::filesystem::exists(file)) {
    return "mean";
  }
  const std::map<std::string, std::string> known{{"pooling_mode_mean_tokens", "mean"},
                                                 {"pooling_mode_cls_token", "first"},
                                                 {"pooling_mode_lasttoken", "last"}};
  const Json settings = parse_bounded(read_text_file(file), file);
  std::vector<std::string> modes;
  for (const auto& setting : settings.items()) {
    if (setting.key().starts_with("pooling_mode_") && setting.value() == true) {
      modes.push_back(setting.key());
    } else if (setting.key() == "pooling_mode" && setting.value().is_string()) {
      const std::string mode = setting.value();
      modes.push_back("pooling_mode_" + mode + (mode == "cls" ? "_token" : "") +
                      (mode == "mean" ? "_tokens" : ""));
    }
  }
  if (modes.size() != 1 || !known.contains(modes[0])) {
    throw std::runtime_error(file + ": its pooling is not supported: choose one with --pooling");
  }
  return known.at(modes[0]);
}

}  // namespace

ServedModel served_encoder(const Options& options) {
  const std::string path = locate_model(options.model);
  const OnnxModel model(path);
  const EncoderPorts ports(model);
  const std::filesystem::path folder = encoder_folder(options.model, path);
  const Tokenizer tokenizer(folder / "tokenizer.json");
  const std::string pooling =
      options.server.pooling.empty() ? pooling_in(folder) : options.server.pooling;
  const int64_t longest = ports.fixed_length > 0       ? ports.fixed_length
                          : options.context_length > 0 ? options.context_length
                                                       : kUsualEncoderLength;
  const auto open = [=, precision = precision_of(options)](const Context& context) {
    return std::make_unique<EncoderRunner>(Encoder(context, model, precision, pooling), tokenizer,
                                           longest);
  };
  return {.name = "",
          .path = path,
          .tokenizer = tokenizer,
          .context_length = longest,
          .generates = false,
          .pooling = pooling,
          .defaults = Json::object(),
          .open = open};
}

}  // namespace tenon::host
