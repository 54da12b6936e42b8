#include <algorithm>
#include <bit>
#include <cctype>
#include <cstring>
#include <string>

#include "ptx/syntax.hpp"
#include "ptx/tokens.hpp"

namespace tenon::emulator {
namespace {

/// Takes `bytes` from the end of a space, and returns where they start.
uint32_t append_aligned(uint32_t& end, uint32_t bytes, uint32_t alignment) {
  const uint32_t start = (end + alignment - 1) / alignment * alignment;
  end = start + bytes;
  return start;
}

class Parser {
 public:
  explicit Parser(std::string_view text) : tokens_(text) { open_scope(); }

  Syntax module() && {
    while (!tokens_.peek().empty()) {
      const std::string_view word = tokens_.peek();
      if (word == ".version" || word == ".target" || word == ".address_size" || word == ".file") {
        tokens_.skip_line();
      } else if (word == ".visible" || word == ".weak" || word == ".extern") {
        tokens_.next();
      } else if (word == ".entry" || word == ".func") {
        function();
      } else {
        declaration();
      }
    }
    append_aligned(syntax_.dynamic_shared_address, 0, dynamic_alignment_);
    return std::move(syntax_);
  }

 private:
  /// What the directives before a variable's name say.
  struct Attributes {
    std::string_view space;
    uint32_t element_bytes = 0;
    uint32_t alignment = 1;
  };

  void open_scope() {
    Scope& scope = syntax_.scopes.emplace_back();
    scope.outer = open_.empty() ? nullptr : open_.back();
    open_.push_back(&scope);
  }

  void function() {
    Function parsed;
    parsed.is_kernel = tokens_.next() == ".entry";
    open_scope();
    parsed.results = parameter_list(parsed);
    function_ = tokens_.next();
    parsed.parameters = parameter_list(parsed);
    while (tokens_.peek().starts_with('.')) {
      function_directive(parsed);
    }
    if (!tokens_.take(";")) {
      parsed.is_defined = true;
      parsed.first_statement = syntax_.statements.size();
      parsed.return_address = append_aligned(syntax_.local_bytes, 4, 4);
      tokens_.expect("{");
      block();
      add_statement().opcode = "ret";
    }
    open_.pop_back();
    if (Function& known = syntax_.functions[function_]; !known.is_defined) {
      known = std::move(parsed);
    }
  }

  std::vector<Symbol> parameter_list(Function& owner) {
    std::vector<Symbol> list;
    if (tokens_.take("(")) {
      while (!tokens_.take(")")) {
        list.push_back(variable(attributes(), owner.is_kernel ? &owner : nullptr));
        tokens_.take(",");
      }
    }
    return list;
  }

  void function_directive(Function& owner) {
    const std::string_view directive = tokens_.next();
    uint32_t product = 1;
    while (at_number()) {
      product *= term().number;
      tokens_.take(",");
    }
    if (directive == ".maxntid" || directive == ".reqntid") {
      owner.most_threads = product;
    } else if (directive == ".reqnctapercluster") {
      owner.cluster_size = product;
    }
  }

  void block() {
    open_scope();
    while (!tokens_.take("}")) {
      if (tokens_.take("{")) {
        block();
      } else if (tokens_.peek() == ".loc") {
        tokens_.skip_line();
      } else if (tokens_.peek().starts_with('.')) {
        declaration();
      } else if (!tokens_.take(";")) {
        statement();
      }
    }
    open_.pop_back();
  }

  void declaration() {
    if (tokens_.take(".pragma")) {
      while (tokens_.next() != ";") {
      }
      return;
    }
    const Attributes shared = attributes();
    do {
      variable(shared, nullptr);
    } while (tokens_.take(","));
    tokens_.expect(";");
  }

  Attributes attributes() {
    Attributes found{.space = tokens_.next()};
    bool is_pointer = false;  // then an alignment is that of what it points at
    while (tokens_.peek().starts_with('.')) {
      const std::string_view word = tokens_.next().substr(1);
      if (const std::optional<Type> type = Type::named(word)) {
        found.element_bytes = type->bytes();
        found.alignment = std::max(found.alignment, found.element_bytes);
      } else if (word == "align") {
        const uint32_t alignment = term().number;
        found.alignment = std::max(found.alignment, is_pointer ? 1 : alignment);
      } else if (word == "ptr") {
        is_pointer = true;
      } else if (!is_pointer) {
        tokens_.reject("the emulator does not know the attribute ." + std::string(word));
      }
    }
    return found;
  }

  Symbol variable(const Attributes& declared, Function* kernel) {
    const std::string_view name = tokens_.next();
    Symbol symbol{.kind = Symbol::kVariable, .bytes = declared.element_bytes};
    while (tokens_.take("[")) {
      symbol.bytes *= at_number() ? term().number : 0;
      tokens_.expect("]");
    }
    const auto place = [&](Space space, uint32_t& end) {
      symbol.space = space;
      symbol.offset = append_aligned(end, symbol.bytes, declared.alignment);
    };
    if (declared.space == ".reg") {
      symbol.kind = Symbol::kRegister;
      if (tokens_.take("<")) {
        tokens_.next();
        tokens_.expect(">");
      }
    } else if (kernel != nullptr) {
      place(Space::kParameter, kernel->parameter_bytes);
    } else if (declared.space == ".param" || declared.space == ".local") {
      place(Space::kLocal, syntax_.local_bytes);
    } else if (declared.space == ".shared" && symbol.bytes == 0) {
      symbol = {Symbol::kDynamicShared, Space::kShared};
      dynamic_alignment_ = std::max(dynamic_alignment_, declared.alignment);
    } else if (declared.space == ".shared") {
      place(Space::kShared, syntax_.dynamic_shared_address);
    } else if (declared.space == ".global" || declared.space == ".const") {
      uint32_t end = syntax_.globals.size();
      place(Space::kGlobal, end);
      syntax_.globals.resize(end);
      if (tokens_.take("=")) {
        uint64_t offset = symbol.offset;
        initialize(offset, term(), declared.element_bytes);
      }
    } else {
      tokens_.reject("the emulator does not know the directive " + std::string(declared.space));
    }
    return open_.back()->symbols[name] = symbol;
  }

  void initialize(uint64_t& offset, const Term& value, uint32_t element_bytes) {
    for (const Term& item : value.items) {
      initialize(offset, item, element_bytes);
    }
    if (value.is_list) {
      return;
    }
    if (!value.name.empty() || offset + element_bytes > syntax_.globals.size()) {
      tokens_.reject("an initializer must be numbers that fit their variable");
    }
    std::memcpy(&syntax_.globals[offset], &value.number, element_bytes);
    offset += element_bytes;
  }

  Statement& add_statement() {
    Statement& added = syntax_.statements.emplace_back();
    added.line = tokens_.line();
    added.scope = open_.back();
    added.function = function_;
    return added;
  }

  void statement() {
    Statement& added = add_statement();
    if (tokens_.take("@")) {
      added.guard = term();
    }
    const std::string_view word = tokens_.next();
    if (tokens_.take(":")) {
      syntax_.statements.pop_back();
      open_.back()->symbols[word] = {.kind = Symbol::kLabel, .offset = syntax_.statements.size()};
      return;
    }
    added.opcode = word;
    added.operands = terms_until(";");
  }

  std::vector<Term> terms_until(std::string_view end) {
    std::vector<Term> terms;
    while (!tokens_.take(end)) {
      if (!terms.empty()) {
        tokens_.expect(",");
      }
      terms.push_back(term());
    }
    return terms;
  }

  Term term() {
    Term parsed;
    if (tokens_.take("[")) {
      parsed = term();
      if (tokens_.take(",")) {
        parsed.items = term().items;
      }
      tokens_.expect("]");
    } else if (tokens_.peek() == "{" || tokens_.peek() == "(") {
      parsed.is_list = true;
      parsed.items = terms_until(tokens_.next() == "{" ? "}" : ")");
    } else if (at_number()) {
      parsed = number();
    } else {
      parsed.negated = tokens_.take("!");
      parsed.name = tokens_.next();
      if (tokens_.take("+") || tokens_.peek() == "-") {
        parsed.number = number().number;
      } else if (tokens_.take("|")) {
        Term pair;
        pair.is_list = true;
        pair.items = {parsed, term()};
        return pair;
      }
    }
    return parsed;
  }

  bool at_number() const {
    const std::string_view word = tokens_.peek();
    return word == "-" || (!word.empty() && std::isdigit(static_cast<unsigned char>(word[0])) != 0);
  }

  Term number() {
    const bool negative = tokens_.take("-");
    const std::string word(tokens_.next());
    const int prefix = word[0] == '0' ? std::tolower(word[1]) : 0;
    Term parsed;
    parsed.is_double = prefix == 'd' || word.find('.') != std::string::npos;
    if (prefix == 'f' || prefix == 'd' || prefix == 'b') {
      parsed.number = std::strtoull(&word[2], nullptr, prefix == 'b' ? 2 : 16);
    } else if (parsed.is_double) {
      parsed.number = std::bit_cast<uint64_t>(std::strtod(word.c_str(), nullptr));
    } else {
      parsed.number = std::strtoull(word.c_str(), nullptr, 0);
    }
    if (negative && (parsed.is_double || prefix == 'f')) {
      parsed.number ^= uint64_t{1} << (parsed.is_double ? 63 : 31);
    } else if (negative) {
      parsed.number = -parsed.number;
    }
    return parsed;
  }

  Tokens tokens_;
  Syntax syntax_;
  std::vector<Scope*> open_;
  std::string_view function_;
  uint32_t dynamic_alignment_ = 1;
};

}  // namespace

Syntax parse(std::string_view text) { return Parser(text).module(); }

}  // namespace tenon::emulator
