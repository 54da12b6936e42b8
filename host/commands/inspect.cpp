// The commands that show one stage of a model: download, tokenize and logits.
#include <filesystem>
#include <fstream>


#include "commands/commands.hpp"
#include "commands/output.hpp"

#include "hub/hub.hpp"

namespace tenon::host {
namespace {

/// NumPy's format, version 1. A file that is there stays whole if writing fails.
void write_npy(const std::filesystem::path& path, const std::vector<float>& values, size_t rows) {
  constexpr size_t kPreamble = 10;
  std::string header = "{'descr': '<f4', 'fortran_order': False, 'shape': (" +
                       std::to_string(rows) + ", " + std::to_string(values.size() / rows) + "), }";
  header.append(63 - (kPreamble + header.size()) % 64, ' ').push_back('\n');
  const bool direct = std::filesystem::exists(path) &&
                      !std::filesystem::is_regular_file(std::filesystem::symlink_status(path));
  const std::filesystem::path partial =
      direct ? path : std::filesystem::path(path).concat(".partial");
  std::ofstream file(partial, std::ios::binary);
  file << "\x93NUMPY\x01" << '\0' << static_cast<char>(header.size()) << '\0' << header;
  file.write(reinterpret_cast<const char*>(values.data()),
             static_cast<std::streamsize>(values.size() * sizeof(float)));
  file.close();
  if (!file) {
    const std::string cause = std::generic_category().message(errno);
    if (std::error_code ignored; !direct) {
      std::filesystem::remove(partial, ignored);
    }
    throw std::runtime_error("cannot write " + path.string() + ": " + cause);
  }
  if (!direct) {
    std::filesystem::rename(partial, path);
  }
}

}  // namespace

void download(const Options& options) { std::cout << locate_model(options.model) << '\n'; }

void tokenize(const Options& options) {
  const Tokens tokens =
      Tokenizer(locate_model(options.model, Parts::Tokenizer)).encode(options.text.value_or(""));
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
  write_npy(options.output, logits, tokens.size());
}

}  // namespace tenon::host
