#include "ptx/tokens.hpp"

#include <algorithm>
#include <cctype>

#include "fault.hpp"

namespace tenon::emulator {
namespace {

bool is_word_letter(char letter) {
  return std::isalnum(static_cast<unsigned char>(letter)) != 0 || letter == '_' || letter == '$' ||
         letter == '%' || letter == '.';
}

}  // namespace

std::string_view Tokens::next() {
  const std::string_view passed = token_;
  if (passed.empty()) {
    reject("the text ends too early");
  }
  skip_space();
  token_ = rest_.substr(0, token_length());
  rest_.remove_prefix(token_.size());
  return passed;
}

bool Tokens::take(std::string_view token) {
  if (token_ != token) {
    return false;
  }
  next();
  return true;
}

void Tokens::expect(std::string_view token) {
  if (!take(token)) {
    reject("expected " + std::string(token));
  }
}

void Tokens::skip_line() {
  for (const int skipped = line_; line_ == skipped && !token_.empty();) {
    next();
  }
}

void Tokens::reject(std::string_view reason) const {
  fail(CUDA_ERROR_INVALID_PTX, "PTX line ", line_, ", at \"", token_, "\": ", reason);
}

void Tokens::skip_space() {
  while (!rest_.empty()) {
    size_t length = 1;
    if (rest_.starts_with("//")) {
      length = std::min(rest_.find('\n'), rest_.size());
    } else if (rest_.starts_with("/*")) {
      length = std::min(rest_.find("*/"), rest_.size() - 2) + 2;
    } else if (std::isspace(static_cast<unsigned char>(rest_[0])) == 0) {
      return;
    }
    line_ += static_cast<int>(std::ranges::count(rest_.substr(0, length), '\n'));
    rest_.remove_prefix(length);
  }
}

size_t Tokens::token_length() const {
  if (rest_.starts_with('"')) {
    return std::min(rest_.find('"', 1), rest_.size() - 1) + 1;
  }
  if (rest_.empty() || !is_word_letter(rest_[0])) {
    return 1;
  }
  const bool directive = rest_[0] == '.';
  size_t length = 1;
  while (length < rest_.size()) {
    if (rest_.substr(length).starts_with("::")) {
      length += 2;
    } else if (is_word_letter(rest_[length]) && !(directive && rest_[length] == '.')) {
      ++length;
    } else {
      break;
    }
  }
  return length;
}

}  // namespace tenon::emulator
