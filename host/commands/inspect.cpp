// The commands that show one stage of a model: download, tokenize and logits.

#include "commands/commands.hpp"
#include "commands/output.hpp"
#include "hub/hub.hpp"
#include "npy.hpp"
#include "output_files.hpp"
#include "text_file.hpp"

namespace tenon::host {

void download(const Options& options) { std::cout << locate_model(options.model) << '\n'; }

void tokenize(const Options& options) {
  const Tokenizer tokenizer =
      open_tokenizer(options, locate_model(options.model, Parts::Tokenizer));
  if (!options.text) {
    const RenderedChat prompt = tokenizer.render_chat(read_text_file(options.chat));
    if (options.json) {
      print({{"tokens", prompt.tokens}, {"text", prompt.text}});
    } else {
      std::cout << prompt.text;
    }
    return;
  }
  const Tokens tokens = tokenizer.encode(*options.text);
  if (options.json) {
    print({{"tokens", tokens}});
    return;
  }
  for (const int32_t& token : tokens) {
    std::cout << (&token == tokens.data() ? "" : " ") << token;
  }
  std::cout << '\n';
}

void write_logits(const Options& options) {
  const Context context(open_runtime(options));
  const Model model(locate_model(options.model));
  // A .npy file in a model's folder is no part of the model, but may be an earlier output.
  std::vector<std::string> inputs = model.files();
  std::erase_if(inputs, [&](const std::string& each) {
    return each.ends_with(".npy") && !options.model.ends_with(".npy");
  });
  OutputFiles outputs(inputs);
  const size_t file = outputs.add(options.output);
  Tokens tokens;
  for (const int64_t id : options.tokens) {
    if (id < 0 || id >= model.info().vocabulary) {
      throw std::runtime_error("the token id " + std::to_string(id) +
                               " is out of range: the vocabulary has " +
                               std::to_string(model.info().vocabulary) + " tokens");
    }
    tokens.push_back(static_cast<int32_t>(id));
  }
  const Session session = open_session(context, model, options, std::ssize(tokens));
  std::vector<float> logits;
  const size_t piece = options.step ? 1 : tokens.size();
  for (size_t start = 0; start < tokens.size(); start += piece) {
    std::ranges::copy(session.score(std::span(tokens).subspan(start, piece)),
                      std::back_inserter(logits));
  }
  outputs.write(file,
                {npy_header(TENON_TYPE_F32, {std::ssize(tokens), model.info().vocabulary}),
                 {reinterpret_cast<const char*>(logits.data()), logits.size() * sizeof(float)}});
  outputs.commit();
}

}  // namespace tenon::host
