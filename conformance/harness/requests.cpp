#include "harness/requests.hpp"

#include <algorithm>
#include <sstream>

#include "tenon/abi/program.h"
#include "tenon/sdk/error.hpp"

namespace tenon::conformance {
namespace {

std::string describe(TenonAttributeKey key, const sdk::Attribute& attribute) {
  constexpr std::array kNames{"",
                              "reduction",
                              "epsilon",
                              "head_size",
                              "interleaved",
                              "scale",
                              "causal",
                              "window",
                              "count",
                              "count_symbol",
                              "cube_size",
                              "items",
                              "vector_width",
                              "needs_device_scope",
                              "soft_cap",
                              "sinks",
                              "dilation",
                              "ragged",
                              "fp8"};
  constexpr std::array kOfAxes{"taps", "stride", "dilation", "padding"};
  constexpr std::array kReductions{"",        "sum",         "product",    "maximum",
                                   "minimum", "arg_maximum", "arg_minimum"};
  std::ostringstream shown;
  if (const uint32_t place = key - TENON_ATTRIBUTE_TAPS; key >= TENON_ATTRIBUTE_TAPS) {
    shown << ' ' << kOfAxes.at(place / 3) << place % 3 << '=';
  } else {
    shown << ' ' << kNames.at(key) << '=';
  }
  if (key == TENON_ATTRIBUTE_REDUCTION) {
    shown << kReductions.at(attribute.integer);
  } else if (key == TENON_ATTRIBUTE_EPSILON || key == TENON_ATTRIBUTE_SCALE ||
             key == TENON_ATTRIBUTE_SOFT_CAP) {
    shown << attribute.real;
  } else {
    shown << attribute.integer;
  }
  return shown.str();
}

template <class Element>
void scribble_each(const Element* array, size_t count) {
  scribble(array, count * sizeof(Element));
}

void scribble_expression(const TenonExpression* expression) {
  if (expression != nullptr) {
    scribble_each(expression->results, expression->result_count);
    scribble_each(expression->instructions, expression->instruction_count);
    scribble_each(expression->table, expression->table_count);
    scribble_each(expression, 1);
  }
}

}  // namespace

std::string describe(const sdk::Request& request) {
  constexpr std::array kPrecisions{"mixed", "exact", "tf32", "half"};
  std::string lines = sdk::to_string(request);
  lines.replace(0, lines.find('\n'), sdk::text("precision ", kPrecisions.at(request.precision)));
  for (const sdk::Node& node : request.nodes) {
    for (const auto& [key, attribute] : node.attributes) {
      const std::string in_key = sdk::text(" a", key, "=", attribute.integer, "/",
                                           std::bit_cast<uint64_t>(attribute.real));
      lines.replace(lines.find(in_key), in_key.size(), describe(key, attribute));
    }
  }
  return lines;
}

std::string describe(const sdk::Candidate& candidate, const sdk::Schedule& schedule) {
  std::string line = sdk::text("candidate ", candidate.id);
  for (size_t i = 0; i < schedule.size(); ++i) {
    line += sdk::text(" ", candidate.axes[i].name, "=", schedule[i]);
  }
  return line;
}

std::string describe(sdk::SymbolValues symbols) {
  std::string list;
  for (size_t i = 0; i < symbols.size(); ++i) {
    list += sdk::text(", s", i, "=", symbols[i]);
  }
  return list;
}

sdk::Request alone(const sdk::Request& whole, sdk::Node node) {
  sdk::Request part{.precision = whole.precision, .symbols = whole.symbols};
  for (std::vector<int32_t>* list : {&node.inputs, &node.outputs}) {
    for (int32_t& number : *list) {
      if (number == sdk::kNone) {
        continue;
      }
      sdk::Value& value = part.values.emplace_back(whole.values[number]);
      value.role = value.internal() ? TenonRole{TENON_ROLE_ACTIVATION} : value.role;
      value.alias = sdk::kNone;
      number = static_cast<int32_t>(part.values.size() - 1);
    }
  }
  part.nodes.push_back(std::move(node));
  return part;
}

sdk::Request with_fixed_sizes(sdk::Request request, sdk::SymbolValues symbols) {
  for (sdk::Value& value : request.values) {
    for (std::vector<sdk::Dim>* dims : {&value.shape, &value.strides}) {
      std::ranges::transform(*dims, dims->begin(), [&](sdk::Dim dim) { return dim.at(symbols); });
    }
  }
  for (sdk::Node& node : request.nodes) {
    for (sdk::Instruction& each : node.expression.instructions) {
      if (each.opcode == TENON_IR_SYMBOL) {
        each.opcode = TENON_IR_CONSTANT;
        each.immediate = symbols[each.immediate];
      }
    }
    if (const int64_t number = node.integer(TENON_ATTRIBUTE_COUNT_SYMBOL); number > 0) {
      node.attributes[TENON_ATTRIBUTE_COUNT].integer *= symbols[number - 1];
      node.attributes.erase(TENON_ATTRIBUTE_COUNT_SYMBOL);
    }
  }
  request.symbols.clear();
  return request;
}

void scribble(const void* array, size_t bytes) {
  // Volatile, or the compiler drops these writes to memory that is about to be freed.
  std::fill_n(static_cast<volatile uint8_t*>(const_cast<void*>(array)), bytes, uint8_t{0x7d});
}

Lent::~Lent() {
  const TenonRequest& request = *abi_.get();
  for (const TenonValue& value : std::span(request.values, request.value_count)) {
    scribble_each(value.shape, value.rank);
    scribble_each(value.strides, value.rank);
    if (value.scheme != nullptr) {
      scribble_expression(value.scheme->decoder);
      scribble_each(value.scheme, 1);
    }
  }
  for (const TenonNode& node : std::span(request.nodes, request.node_count)) {
    scribble_each(node.inputs, node.input_count);
    scribble_each(node.outputs, node.output_count);
    scribble_each(node.attributes, node.attribute_count);
    scribble_expression(node.expression);
  }
  scribble_each(request.symbols, request.symbol_count);
  scribble_each(request.values, request.value_count);
  scribble_each(request.nodes, request.node_count);
}

}  // namespace tenon::conformance
