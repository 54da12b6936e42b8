// The readers of models, tokenizers and arrays.
#include <algorithm>

#include "npy.hpp"
#include "targets.hpp"
#include "tenon/models.hpp"
#include "tenon/onnx.hpp"

namespace tenon::fuzz {
namespace {

constexpr std::string_view kText = "Hello  wörld, it's 12345 <s> 模型\n\n🙂 ab";

/// Takes what stands before the next zero byte.
std::string_view next_part(std::string_view& input) {
  const std::string_view part = input.substr(0, input.find('\0'));
  input.remove_prefix(std::min(part.size() + 1, input.size()));
  return part;
}

void run_model(const std::string& path) {
  const Model model(path);
  const Session session(small_context(), model,
                        {.context_length = std::min<int64_t>(model.info().context_length, 4)});
  session.feed(0);
  session.logits();
}

void run_tokenizer(const std::string& path, std::string_view text) {
  const Tokenizer opened(path);
  const TextStream stream(opened);
  for (const std::string_view each : {kText, text}) {
    for (const int32_t token : opened.encode(each)) {
      stream.push(token);
    }
  }
  stream.flush();
  if (opened.has_chat()) {
    opened.encode_chat({{"system", " a "}, {"user", std::string(text)}, {"assistant", "b"}});
  }
}

}  // namespace

void gguf(std::string_view input) {
  const std::string path = write_file("model.gguf", input);
  // The first tells which of the two the file is for.
  if (input.find("tokenizer.") != std::string_view::npos) {
    run_tokenizer(path, "");
  } else {
    run_model(path);
  }
}

void safetensors(std::string_view input) {
  constexpr size_t kDataBytes = 1 << 15;
  write_file("config.json", next_part(input));
  const std::string_view header = next_part(input);
  const uint64_t length = header.size();
  write_file("model.safetensors",
             !input.empty() ? std::string(input)
                            : std::string(reinterpret_cast<const char*>(&length), sizeof length)
                                  .append(header)
                                  .append(kDataBytes, '\0'));
  run_model(scratch());
}

void tokenizer(std::string_view input) {
  write_file("tokenizer.json", next_part(input));
  write_file("tokenizer_config.json", next_part(input));
  run_tokenizer(scratch(), input);
}

void sentence_piece(std::string_view input) {
  write_file("tokenizer_config.json", next_part(input));
  write_file("tokenizer.model", input);
  run_tokenizer(scratch(), "");
}

void npy(std::string_view input) {
  try {
    host::read_npy(write_file("array.npy", input), TENON_TYPE_BF16);
  } catch (const std::runtime_error& error) {
    throw Error(TENON_BAD_FILE, error.what());
  }
}

void onnx(std::string_view input) {
  const OnnxModel model(write_file("model.onnx", input));
  std::vector<Tensor> inputs;
  for (const TenonOnnxPort& port : model.inputs()) {
    Shape shape(port.shape, port.shape + std::max(port.rank, 0));
    std::ranges::replace(shape, -1, 2);
    inputs.emplace_back(small_context(), port.type, shape);
  }
  OnnxSession(small_context(), model)(inputs);
  small_context().finish();
}

}  // namespace tenon::fuzz
