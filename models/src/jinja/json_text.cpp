// Values as JSON, byte for byte as Python's json.dumps writes them.
#include <cmath>

#include "jinja/access.hpp"
#include "jinja/printing.hpp"
#include "jinja/sorting.hpp"
#include "jinja/strings.hpp"

namespace tenon::models::jinja {
namespace {

/// Empty for a character that stands for itself.
std::string json_escape(char32_t code, bool ensure_ascii) {
  if (code >= ' ' && code != '"' && code != '\\' && (code <= '~' || !ensure_ascii)) {
    return "";
  }
  constexpr std::u32string_view kShort = U"\"\\\n\r\t\b\f";
  if (const size_t found = kShort.find(code); found != kNowhere) {
    return {'\\', "\"\\nrtbf"[found]};
  }
  if (code <= 0xffff) {
    return "\\u" + hexadecimal(code, 4);
  }
  const char32_t beyond = code - 0x10000;
  return json_escape(0xd800 + beyond / 0x400, true) + json_escape(0xdc00 + beyond % 0x400, true);
}

class JsonWriter {
 public:
  JsonWriter(const JsonStyle& style, Text& output) : style_(style), output_(output) {}

  void write(const Value& value) {
    Budget::descend();
    if (value.defined().is(Kind::String)) {
      write_text(value.text());
    } else if (value.is(Kind::List) || value.is(Kind::Tuple)) {
      write_all(value.elements(), "[", "]", &JsonWriter::write);
    } else if (value.is(Kind::Dict)) {
      const List pairs = pairs_of(value.dict());
      write_all(style_.sort_keys ? sorted(pairs, pairs) : pairs, "{", "}", &JsonWriter::write_pair);
    } else {
      write_scalar(value);
    }
  }

 private:
  void write_scalar(const Value& value) {
    if (value.is(Kind::None)) {
      output_.append("null");
    } else if (value.is(Kind::Boolean)) {
      output_.append(value.holds() ? "true" : "false");
    } else if (!value.is_number()) {
      fail(value.description(), " has no form in JSON");
    } else if (const double real = value.real(); !std::isfinite(real)) {
      output_.append(std::isnan(real) ? "NaN" : real > 0 ? "Infinity" : "-Infinity");
    } else {
      print(value, output_);
    }
  }

  void write_text(const Text& text) {
    output_.append("\"");
    size_t copied = 0;
    text.each_character([&](char32_t code, size_t start, size_t bytes) {
      if (const std::string escape = json_escape(code, style_.ensure_ascii); !escape.empty()) {
        output_.append(text, copied, start - copied).append(escape, text.origin(start));
        copied = start + bytes;
      }
    });
    output_.append(text, copied).append("\"");
  }

  void write_pair(const Value& pair) {
    if (const Value& key = pair.elements()[0]; key.is(Kind::String)) {
      write_text(key.text());
    } else {
      output_.append("\"");
      write_scalar(key);
      output_.append("\"");
    }
    output_.append(style_.key_separator);
    write(pair.elements()[1]);
  }

  void write_all(const List& elements, std::string_view open, std::string_view close,
                 void (JsonWriter::*write_one)(const Value&)) {
    output_.append(open);
    ++level_;
    for (const Value& element : elements) {
      if (&element != elements.data()) {
        output_.append(style_.item_separator);
      }
      start_line();
      (this->*write_one)(element);
    }
    --level_;
    if (!elements.empty()) {
      start_line();
    }
    output_.append(close);
  }

  void start_line() {
    if (style_.indent) {
      output_.append("\n").append(repeated(*style_.indent, level_));
    }
  }

  const JsonStyle& style_;
  Text& output_;
  int64_t level_ = 0;
};

}  // namespace

Text json_text(const Value& value, const JsonStyle& style) {
  Text output;
  JsonWriter(style, output).write(value);
  return output;
}

}  // namespace tenon::models::jinja
