#include "constraints/reply_grammar.hpp"

#include "constraints/gbnf.hpp"
#include "constraints/regex.hpp"
#include "constraints/values.hpp"

namespace tenon::models::constraints {
namespace {

/// Empty if the request has none of them.
std::string_view answer_keyword(const OrderedJson& request) {
  std::string_view given;
  for (const std::string_view keyword : {"schema", "regex", "grammar"}) {
    const OrderedJson& value = field(request, keyword);
    if (!value.is_null()) {
      require(given.empty(), "a request takes ", given, " or ", keyword, ", but not both");
      require(keyword == "schema" || value.is_string(), keyword, " must be a string, not ",
              shown(value));
      given = keyword;
    }
  }
  return given;
}

/// Llama's and harmony's turns end with their first call.
bool allows_several_calls(CallFormat format) {
  return format != CallFormat::None && format != CallFormat::Llama && format != CallFormat::Harmony;
}

bool has_strict_tool(const ToolChoice& choice) {
  return std::ranges::any_of(choice.tools, &Tool::strict);
}

/// Whether a reply needs a grammar though it has no constraint and no forced call.
bool restricts_free_reply(const ReplyFormat& format) {
  if (format.calls != CallFormat::None && has_strict_tool(format.choice)) {
    return true;
  }
  return !format.choice.parallel && !format.continued && allows_several_calls(format.calls);
}

Syntax syntax_of_arguments(CallFormat format) {
  switch (format) {
    case CallFormat::QwenXml:
    case CallFormat::Glm:
      return Syntax::XmlArguments;
    case CallFormat::Gemma:
      return Syntax::Gemma;
    case CallFormat::Python:
      return Syntax::Keywords;
    default:
      return Syntax::Json;
  }
}

class ReplyRules {
 public:
  explicit ReplyRules(const ReplyFormat& format) : format_(format), speller_(grammar_, format) {}

  std::string ebnf(std::string_view keyword, const OrderedJson& constraint) {
    const Symbol body = grammar_.rule();
    if (format_.constrained) {
      const Sequence header = markers(format_.harmony ? "<|channel|>final<|message|>" : "");
      grammar_.add(body, header + blanks() + Sequence{answer(keyword, constraint)});
    }
    if (is_free()) {
      add_free_reply(body);
    } else if (format_.calls != CallFormat::None) {
      grammar_.add(body, (format_.harmony ? Sequence() : blanks()) + calls(format_.choice.tools));
    }
    if (format_.harmony && format_.continued) {
      return grammar_.ebnf(rest_of_message(body));
    }
    return grammar_.ebnf(grammar_.choice({reasoning() + Sequence{body}}));
  }

 private:
  Sequence markers(std::string_view spelled) const { return speller_.markers(spelled); }
  Symbol optional(const Sequence& part) { return grammar_.choice({{}, part}); }

  /// White space that the reader drops.
  Sequence blanks() {
    const Symbol blank = grammar_.characters(Characters::of(U" \n"));
    return format_.verbatim ? Sequence() : Sequence{blank.times({0, 2})};
  }

  Sequence text_through(std::string_view marker, std::string_view then) {
    return {grammar_.texts(speller_.texts_without(marker), markers(text(marker, then)))};
  }

  Sequence reasoning() {
    if (format_.harmony) {
      return {optional(markers("<|channel|>analysis<|message|>") +
                       text_through("<|end|>", "<|start|>assistant"))};
    }
    if (format_.reasoning == ReplyFormat::Reasoning::Never) {
      return {};
    }
    const Sequence rest =
        text_through(format_.reasoning_end, format_.verbatim ? format_.answer_gap : "");
    if (format_.reasoning == ReplyFormat::Reasoning::Begun) {
      return rest;
    }
    return {optional(blanks() + markers(format_.reasoning_start) + rest)};
  }

  Symbol answer(std::string_view keyword, const OrderedJson& constraint) {
    if (keyword == "schema") {
      return add_values(constraint, "schema", grammar_, speller_);
    }
    const auto source = constraint.get<std::string_view>();
    Symbol whole = grammar_.rule(std::string(keyword));
    grammar_.add(whole, {keyword == "regex" ? regex_answer(source) : add_gbnf(source, grammar_)});
    grammar_.require_match(whole);
    return whole;
  }

  /// An answer that starts with a marker would not be read as an answer.
  Symbol regex_answer(std::string_view pattern) {
    Budget& budget = grammar_.budget;
    Automaton texts = full_matches(pattern, budget);
    const bool may_reason = format_.reasoning == ReplyFormat::Reasoning::Optional;
    for (const std::string_view marker :
         {may_reason ? format_.reasoning_start : std::string_view(), format_.call_start}) {
      if (!marker.empty() && format_.marked(marker) == marker) {
        texts = difference(texts, partial_matches("^" + regex_literal(marker), budget), budget);
      }
    }
    return grammar_.texts(texts, {});
  }

  /// The model writes any text, but a call that it starts must be well formed. The arguments of a
  /// tool that is not strict are any object.
  void add_free_reply(const Symbol& body) {
    std::vector<Tool> tools;
    for (const Tool& tool : format_.choice.tools) {
      tools.push_back(tool.strict ? tool : Tool{tool.name, true});
    }
    if (format_.harmony) {
      const Symbol message = rest_of_message(body);
      grammar_.add(body, markers("<|channel|>final<|message|>") + Sequence{message});
      grammar_.add(body, markers("<|channel|>commentary<|message|>") + Sequence{message});
      grammar_.add(body, calls(tools));
      return;
    }
    const Sequence more = may_call_again() ? Sequence{body} : Sequence();
    grammar_.add(body, {grammar_.texts(texts_without_call(), {optional(calls(tools) + more)})});
  }

  /// The text of a harmony message, after which the reply ends or goes on with `next`.
  Symbol rest_of_message(const Symbol& next) {
    const Symbol more = optional(markers("<|end|><|start|>assistant") + Sequence{next});
    return grammar_.texts(speller_.texts_without("<|end|>"), {more});
  }

  /// Llama needs no marker for a call at the start of its answer, which may follow reasoning.
  Automaton texts_without_call() {
    Automaton texts = speller_.texts_without(format_.call_start);
    if (format_.calls != CallFormat::Llama || format_.continued) {
      return texts;
    }
    std::string start = R"re(\{[ \t\r\n]*"(name|type|parameters)")re";
    if (format_.reasoning == ReplyFormat::Reasoning::Optional &&
        format_.marked(format_.reasoning_start) == format_.reasoning_start) {
      start += "|" + regex_literal(format_.reasoning_start);
    }
    Budget& budget = grammar_.budget;
    return difference(texts, partial_matches(R"(^[ \t\r\n]*()" + start + ")", budget), budget);
  }

  bool is_free() const { return !format_.constrained && !format_.choice.forced; }
  bool may_call_again() const {
    return format_.choice.parallel && allows_several_calls(format_.calls);
  }

  Sequence calls(std::span<const Tool> tools) {
    const Symbol one = grammar_.rule();
    for (const Tool& tool : tools) {
      require(tool.name.find_first_of(kNameEnds) == std::string::npos, "the name of the tool ",
              shown(tool.name), " may hold no white space, bracket or quote");
      grammar_.add(one, call(tool));
    }
    const auto run = [&](const Sequence& separator) {
      const Symbol next = grammar_.choice({separator + Sequence{one}});
      return Sequence{one} + grammar_.repeat(next, {0, may_call_again() ? Counts::kUnbounded : 0});
    };
    // A free reply comes to its next marker by way of its text. A second way would be ambiguous.
    const auto each_marked = [&](const Sequence& separator) {
      return is_free() ? Sequence{one} : run(separator);
    };
    switch (format_.calls) {
      case CallFormat::Hermes:
      case CallFormat::QwenXml:
      case CallFormat::Glm:
        return each_marked({Symbol::literal("\n").times({0, 2})});
      case CallFormat::Llama:
        return Sequence{optional(markers("<|python_tag|>")), one};
      case CallFormat::MistralList:
        return markers("[TOOL_CALLS]") + Sequence{optional(markers(" "))} + markers("[") +
               run(markers(", ")) + markers("]");
      case CallFormat::Nemotron:
        return markers("<TOOLCALL>[") + run(markers(", ")) + markers("]</TOOLCALL>");
      case CallFormat::Python:
        return markers("<|tool_call_start|>[") + run(markers(", ")) + markers("]<|tool_call_end|>");
      default:
        return each_marked({});
    }
  }

  Sequence call(const Tool& tool) {
    const Syntax syntax = syntax_of_arguments(format_.calls);
    const Sequence arguments{add_arguments(tool, syntax, grammar_, speller_)};
    const Sequence name{Symbol::literal(tool.name)};
    const Sequence member{Symbol::literal("\"name\": " + OrderedJson(tool.name).dump() + ", ")};
    const Sequence named = markers("{") + member;
    const Symbol id =
        grammar_.characters(Characters({{'0', '9'}, {'A', 'Z'}, {'a', 'z'}})).times({9, 9});
    switch (format_.calls) {
      case CallFormat::Hermes:
        return markers("<tool_call>\n") + named + markers("\"arguments\": ") + arguments +
               markers("}\n</tool_call>");
      case CallFormat::QwenXml:
        return markers("<tool_call>\n<function=") + name + markers(">\n") + arguments +
               markers("</function>\n</tool_call>");
      case CallFormat::Llama:
        return markers("{") + Sequence{optional(markers(R"("type": "function", )"))} + member +
               markers("\"parameters\": ") + arguments + markers("}");
      case CallFormat::MistralList:
        return named + markers("\"arguments\": ") + arguments +
               Sequence{optional({Symbol::literal(", \"id\": \""), id, Symbol::literal("\"")})} +
               markers("}");
      case CallFormat::MistralArgs:
        return markers("[TOOL_CALLS]") + name + markers("[ARGS]") + arguments;
      case CallFormat::MistralIds:
        return markers("[TOOL_CALLS]") + name + markers("[CALL_ID]") + Sequence{id} +
               markers("[ARGS]") + arguments;
      case CallFormat::Gemma:
        return markers("<|tool_call>call:") + name + arguments + markers("<tool_call|>");
      case CallFormat::Glm:
        return markers("<tool_call>") + name + Sequence{optional(markers("\n"))} + arguments +
               markers("</tool_call>");
      case CallFormat::Nemotron:
        return named + markers("\"arguments\": ") + arguments + markers("}");
      case CallFormat::Python:
        return name + arguments;
      default:
        return harmony_header(name) + arguments;
    }
  }

  /// The template writes the recipient before the channel, and the model mostly after it.
  Sequence harmony_header(const Sequence& name) {
    const Sequence recipient = markers(" to=functions.") + name;
    const Sequence channel = markers("<|channel|>commentary");
    return Sequence{grammar_.choice({recipient + channel, channel + recipient}),
                    grammar_.choice({markers(" json"), markers(" <|constrain|>json"),
                                     markers(" <|constrain|> json")})} +
           markers("<|message|>");
  }

  const ReplyFormat& format_;
  Grammar grammar_;
  Speller speller_;
};

}  // namespace

std::optional<std::string> reply_grammar(const Tokenizer& tokenizer, const OrderedJson& request,
                                         std::string_view prompt_text) {
  const std::string_view keyword = answer_keyword(request);
  if (const ToolChoice choice(request);
      keyword.empty() && !choice.forced && choice.parallel && !has_strict_tool(choice)) {
    return std::nullopt;
  }
  const ReplyFormat format(tokenizer, request, prompt_text);
  require(!format.continued || (keyword.empty() && !format.choice.forced),
          "continue_final_message excludes a schema, a regex, a grammar and a forced call");
  if (format.choice.forced) {
    require(format.chat, "tool_choice can force a call only in a request with messages");
    require(format.calls != CallFormat::None,
            "tool_choice cannot force a call: this model's chat template writes calls in none of "
            "the formats of Qwen, Llama 3, Mistral, Gemma 4, GLM, Nemotron, LFM2 and gpt-oss");
  } else if (keyword.empty() && !restricts_free_reply(format)) {
    return std::nullopt;
  }
  return at_place(format.constrained ? keyword : "tools",
                  [&] { return ReplyRules(format).ebnf(keyword, field(request, keyword)); });
}

}  // namespace tenon::models::constraints
