// What XGrammar leaves to its user: its log, and here also the converters that are not built.
#include <json_schema_converter.h>
#include <lark_converter.h>
#include <structural_tag.h>
#include <support/logging.h>

#include "constraints/budget.hpp"
#include "text/unicode.hpp"

namespace xgrammar {

using tenon::models::constraints::Unenforceable;

void LogFatalImpl(const std::string&, int, const std::string& message) {
  std::string_view cause = message;
  for (const std::string_view preamble : {") is false: ", " error at "}) {
    if (const size_t found = cause.find(preamble); found != std::string_view::npos) {
      cause.remove_prefix(found + preamble.size());
    }
  }
  cause = cause.substr(0, std::min(cause.find_first_of("\r\n"), tenon::models::valid_bytes(cause)));
  throw Unenforceable(std::string(cause));
}

/// Each warning comes with a result that says the same.
void LogMessageImpl(const std::string&, int, int, const std::string&) {}

Grammar JSONSchemaToGrammar(const std::string&, bool, std::optional<int>,
                            std::optional<std::pair<std::string, std::string>>, bool,
                            std::optional<int>, bool, JSONFormat, std::vector<std::string>) {
  throw Unenforceable("XGrammar is built without its converter of schemas");
}

Grammar LarkToGrammar(const std::string&, const std::optional<TokenizerInfo>&,
                      const std::vector<NamedGrammar>&) {
  throw Unenforceable("XGrammar is built without its converter of Lark");
}

Result<Grammar, StructuralTagError> StructuralTagToGrammar(const std::string&,
                                                           const std::optional<TokenizerInfo>&) {
  throw Unenforceable("XGrammar is built without its converter of structural tags");
}

}  // namespace xgrammar
