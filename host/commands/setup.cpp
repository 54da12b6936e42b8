// From the command line's options to a runtime and a session.
#include <algorithm>

#include "commands/commands.hpp"
#include "console.hpp"
#include "text_file.hpp"

namespace tenon::host {

Runtime open_runtime(const Options& options) {
  std::vector<std::string> settings;
  if (!options.device.empty()) {
    settings.push_back("device=" + options.device);
  }
  if (options.strict) {
    settings.emplace_back("strict=true");
  }
  if (!options.strategy.empty()) {
    settings.push_back("strategy=" + options.strategy);
  }
  if (!options.trace.empty()) {
    settings.push_back("trace_file=" + options.trace);
  }
  if (options.threads > 0) {
    settings.push_back("threads=" + std::to_string(options.threads));
  }
  return Runtime(settings, [](void*, TenonLogLevel, const char* message) { notice(message); });
}

TenonPrecision precision_of(const Options& options) {
  if (options.precision == "int8") {
    return TENON_PRECISION_INT8;
  }
  return options.precision == "exact"  ? TENON_PRECISION_EXACT
         : options.precision == "tf32" ? TENON_PRECISION_TF32
                                       : TENON_PRECISION_MIXED;
}

Tokenizer open_tokenizer(const Options& options, const std::string& path) {
  const std::string& file = options.chat_template;
  return file.empty() ? Tokenizer(path) : Tokenizer(path).with_template(read_text_file(file), file);
}

SessionOptions session_options(const Model& model, const Options& options, int64_t tokens) {
  constexpr int64_t kChunk = 512;

  // With room for a whole chunk, every command has the plans that `tenon tune` has tuned.
  const TenonModelInfo& info = model.info();
  const int64_t room = std::min(std::max(tokens, kChunk), tokens <= info.short_context_length
                                                              ? info.short_context_length
                                                              : info.context_length);
  return {.context_length = options.context_length > 0 ? options.context_length : room,
          .chunk_length = options.length > kChunk ? options.length : 0,
          .cache_type = tenon_type_named(options.cache_type.c_str()),
          .precision = precision_of(options),
          .sequence_count = static_cast<uint32_t>(options.sequences)};
}

Session open_session(const Context& context, const Model& model, const Options& options,
                     int64_t tokens) {
  return {context, model, session_options(model, options, tokens)};
}

}  // namespace tenon::host
