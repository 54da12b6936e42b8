// The C API: tokenizers and text streams.
#include "api/boundary.hpp"
#include "api/handles.hpp"
#include "chat/prompt.hpp"
#include "chat/templates.hpp"
#include "files/input_files.hpp"
#include "tenon/models.h"

using namespace tenon::models;

struct TenonTextStream {
  TextStream stream;
};

namespace {

void deliver(const Tokens& tokens, TenonTokenSink sink, void* user) {
  require(sink != nullptr, "the sink is NULL");
  sink(user, tokens.data(), tokens.size());
}

void deliver(const std::string& ready, const char** characters, uint64_t* bytes) {
  *characters = ready.c_str();
  *bytes = ready.size();
}

}  // namespace

TenonStatus tenon_tokenizer_open(const char* path, TenonTokenizer** tokenizer) {
  return api_call({path, tokenizer}, [&] {
    std::shared_ptr<const Tokenizer> opened;
    InputFiles().open([&] { opened = std::make_shared<Tokenizer>(Tokenizer::open(path)); });
    *tokenizer = new TenonTokenizer{opened};
  });
}

void tenon_tokenizer_release(TenonTokenizer* tokenizer) { delete tokenizer; }

TenonStatus tenon_tokenizer_encode(const TenonTokenizer* tokenizer, const char* text,
                                   uint64_t bytes, uint32_t add_special, TenonTokenSink sink,
                                   void* user) {
  return api_call({tokenizer, bytes > 0 ? text : ""}, [&] {
    deliver(tokenizer->tokenizer->encode({text, bytes}, add_special != 0), sink, user);
  });
}

uint32_t tenon_tokenizer_has_chat(const TenonTokenizer* tokenizer) {
  return tokenizer != nullptr && !tokenizer->tokenizer->template_sources.empty() ? 1 : 0;
}

TenonStatus tenon_tokenizer_encode_chat(const TenonTokenizer* tokenizer,
                                        const TenonMessage* messages, uint32_t count,
                                        uint32_t stride, TenonTokenSink sink, void* user) {
  return api_call({tokenizer}, [&] {
    OrderedJson turns = OrderedJson::array();
    for (size_t i = 0; i < count && messages != nullptr; ++i) {
      const TenonMessage message = completed(reinterpret_cast<const TenonMessage*>(
          reinterpret_cast<const char*>(messages) + i * stride));
      require(message.role != nullptr && message.content != nullptr, "message ", i,
              " lacks its role or its content");
      turns.push_back({{"role", message.role}, {"content", message.content}});
    }
    deliver(render_chat(*tokenizer->tokenizer, {{"messages", turns}}).tokens, sink, user);
  });
}

TenonStatus tenon_tokenizer_render_chat(const TenonTokenizer* tokenizer, const char* json,
                                        uint64_t bytes, TenonPromptSink sink, void* user) {
  return api_call({tokenizer, bytes > 0 ? json : ""}, [&] {
    require(sink != nullptr, "the sink is NULL");
    const ChatPrompt prompt =
        render_chat(*tokenizer->tokenizer, parse_ordered({json, bytes}, "the conversation"));
    sink(user, prompt.text.c_str(), prompt.text.size(), prompt.tokens.data(), prompt.tokens.size());
  });
}

TenonStatus tenon_tokenizer_with_template(const TenonTokenizer* tokenizer, const char* source,
                                          uint64_t bytes, const char* name,
                                          TenonTokenizer** changed) {
  return api_call({tokenizer, bytes > 0 ? source : "", changed}, [&] {
    const TemplateSource given{name != nullptr ? name : "the chat template",
                               std::string(std::string_view(source, bytes))};
    const auto made = std::make_shared<Tokenizer>(with_template(*tokenizer->tokenizer, given));
    *changed = new TenonTokenizer{made};
  });
}

TenonStatus tenon_tokenizer_decode(const TenonTokenizer* tokenizer, const int32_t* tokens,
                                   uint64_t count, uint32_t keep_special, TenonTextSink sink,
                                   void* user) {
  return api_call({tokenizer}, [&] {
    require(sink != nullptr, "the sink is NULL");
    require(tokens != nullptr || count == 0, "the tokens are NULL");
    const std::string decoded = tokenizer->tokenizer->decode({tokens, count}, keep_special != 0);
    sink(user, decoded.c_str(), decoded.size());
  });
}

TenonStatus tenon_tokenizer_piece(const TenonTokenizer* tokenizer, int32_t token, const char** text,
                                  uint64_t* bytes) {
  return api_call({tokenizer, text, bytes}, [&] {
    const std::string_view piece = tokenizer->tokenizer->spelling(token);
    *text = piece.empty() ? "" : piece.data();
    *bytes = piece.size();
  });
}

uint32_t tenon_tokenizer_is_end(const TenonTokenizer* tokenizer, int32_t token) {
  return tokenizer != nullptr && tokenizer->tokenizer->ends.contains(token) ? 1 : 0;
}

TenonStatus tenon_text_stream_create(const TenonTokenizer* tokenizer, TenonTextStream** stream) {
  return api_call({tokenizer, stream},
                  [&] { *stream = new TenonTextStream{TextStream(tokenizer->tokenizer)}; });
}

void tenon_text_stream_release(TenonTextStream* stream) { delete stream; }

TenonStatus tenon_text_stream_push(TenonTextStream* stream, int32_t token, const char** text,
                                   uint64_t* bytes) {
  return api_call({stream, text, bytes}, [&] { deliver(stream->stream.push(token), text, bytes); });
}

TenonStatus tenon_text_stream_flush(TenonTextStream* stream, const char** text, uint64_t* bytes) {
  return api_call({stream, text, bytes}, [&] { deliver(stream->stream.flush(), text, bytes); });
}
