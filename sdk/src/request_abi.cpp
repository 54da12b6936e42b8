// Requests and candidates, to and from the ABI's structs.
#include <algorithm>

#include "tenon/sdk/error.hpp"
#include "tenon/sdk/program.hpp"
#include "tenon/sdk/sized.hpp"

namespace tenon::sdk {
namespace {

bool has_expression(TenonOp op) { return op == TENON_OP_MAP || op == TENON_OP_PROGRAM; }

/// `convert(element)` for each of the elements.
template <class Range, class Convert>
auto converted(const Range& elements, Convert convert) {
  std::vector<decltype(convert(*std::begin(elements)))> results;
  results.reserve(std::size(elements));
  std::ranges::transform(elements, std::back_inserter(results), convert);
  return results;
}

std::vector<Dim> read_dims(const TenonDim* dims, uint32_t count) {
  return converted(std::span(dims, count),
                   [](TenonDim dim) { return Dim(dim.factor, dim.symbol); });
}

Node read_node(const TenonNode& source) {
  Node node{.op = source.op,
            .inputs = {source.inputs, source.inputs + source.input_count},
            .outputs = {source.outputs, source.outputs + source.output_count}};
  for (const TenonAttribute& attribute :
       read_sized(source.attributes, source.attribute_count, source.attribute_stride)) {
    node.attributes[attribute.key] = {attribute.integer, attribute.real};
  }
  if (has_expression(source.op)) {
    node.expression = Expression::from_abi(source.expression);
  }
  if (source.op == TENON_OP_PROGRAM && source.source != nullptr) {
    const TenonSource native = read_sized(source.source);
    require(native.language != nullptr && native.body != nullptr,
            "a source needs a language and a body");
    node.source = std::make_shared<NativeSource>(
        NativeSource{native.language, native.header != nullptr ? native.header : "", native.body});
  }
  return node;
}

template <class Container>
uint32_t count_of(const Container& container) {
  return static_cast<uint32_t>(container.size());
}

}  // namespace

Value Value::from_abi(const TenonValue* value) {
  const TenonValue source = read_sized(value);
  if (source.rank > TENON_MAX_RANK) {
    decline("a tensor has rank ", source.rank, ", and the limit is ", TENON_MAX_RANK);
  }
  Value copy{.type = source.type,
             .role = source.role,
             .shape = read_dims(source.shape, source.rank),
             .strides = read_dims(source.strides, source.rank),
             .layout = source.layout,
             .alignment = source.alignment,
             .alias = source.alias};
  if (source.scheme != nullptr) {
    copy.scheme = Scheme::from_abi(source.scheme);
  }
  return copy;
}

Request Request::from_abi(const TenonRequest* request) {
  require(request != nullptr, "the request is NULL");
  const TenonRequest source = read_sized(request);
  Request copy{.precision = source.precision};
  for (const TenonSymbol& symbol :
       read_sized(source.symbols, source.symbol_count, source.symbol_stride)) {
    copy.symbols.push_back({symbol.minimum, symbol.maximum, symbol.divisor});
  }
  for (const TenonValue& value :
       read_sized(source.values, source.value_count, source.value_stride)) {
    copy.values.push_back(Value::from_abi(&value));
  }
  for (const TenonNode& node : read_sized(source.nodes, source.node_count, source.node_stride)) {
    copy.nodes.push_back(read_node(node));
  }
  validate(copy);
  return copy;
}

Candidate Candidate::from_abi(const TenonCandidate* candidate) {
  const TenonCandidate source = read_sized(candidate);
  require(source.id != nullptr, "a candidate has no id");
  Candidate copy{.id = source.id, .features = source.features};
  for (const TenonAxis& axis : read_sized(source.axes, source.axis_count, source.axis_stride)) {
    require(axis.name != nullptr, "an axis of the candidate ", copy.id, " has no name");
    copy.axes.push_back(
        {axis.name, {axis.values, axis.values + axis.value_count}, axis.default_value});
  }
  return copy;
}

template <class Element>
const Element* AbiRequest::keep(std::vector<Element> elements) {
  auto kept = std::make_shared<std::vector<Element>>(std::move(elements));
  arrays_.push_back(kept);
  return kept->data();
}

const TenonExpression* AbiRequest::convert(const Expression& expression) {
  std::vector<TenonInstruction> instructions;
  instructions.reserve(expression.instructions.size());
  for (const auto& [opcode, type, operands, immediate] : expression.instructions) {
    instructions.push_back({sizeof(TenonInstruction),
                            opcode,
                            type,
                            {operands[0], operands[1], operands[2], operands[3]},
                            0,
                            immediate});
  }
  return keep<TenonExpression>(
      {{sizeof(TenonExpression), count_of(expression.results), keep(expression.results),
        keep(std::move(instructions)), count_of(expression.instructions), sizeof(TenonInstruction),
        keep(expression.table), expression.table.size()}});
}

const TenonScheme* AbiRequest::convert(const Scheme& scheme) {
  return keep<TenonScheme>(
      {{sizeof(TenonScheme), scheme.format, scheme.value_type, scheme.symmetric ? 1U : 0U,
        scheme.scale_type, scheme.tensor_scale_type, scheme.block, scheme.block_bytes,
        convert(scheme.decoder)}});
}

const TenonDim* AbiRequest::convert(const std::vector<Dim>& dims) {
  return keep(converted(dims, [](Dim dim) { return TenonDim{dim.factor, dim.symbol}; }));
}

TenonValue AbiRequest::convert(const Value& value) {
  return {sizeof(TenonValue),
          value.type,
          value.role,
          count_of(value.shape),
          convert(value.shape),
          convert(value.strides),
          value.scheme ? convert(*value.scheme) : nullptr,
          value.layout,
          value.alignment,
          value.alias};
}

TenonNode AbiRequest::convert(const Node& node) {
  std::vector<TenonAttribute> attributes;
  attributes.reserve(node.attributes.size());
  for (const auto& [key, attribute] : node.attributes) {
    attributes.push_back({sizeof(TenonAttribute), key, attribute.integer, attribute.real});
  }
  const TenonSource* source = nullptr;
  if (node.source) {
    const NativeSource* kept = keep<NativeSource>({*node.source});
    source = keep<TenonSource>({{sizeof(TenonSource), 0, kept->language.c_str(),
                                 kept->header.c_str(), kept->body.c_str()}});
  }
  return {sizeof(TenonNode),
          node.op,
          count_of(node.inputs),
          count_of(node.outputs),
          keep(node.inputs),
          keep(node.outputs),
          keep(std::move(attributes)),
          count_of(node.attributes),
          sizeof(TenonAttribute),
          has_expression(node.op) ? convert(node.expression) : nullptr,
          source};
}

AbiRequest::AbiRequest(const Request& request, uint32_t abi_minor) {
  auto symbols = converted(request.symbols, [](const Symbol& symbol) {
    return TenonSymbol{sizeof(TenonSymbol), 0, symbol.minimum, symbol.maximum, symbol.divisor};
  });
  auto values = converted(request.values, [this](const Value& value) { return convert(value); });
  auto nodes = converted(request.nodes, [this](const Node& node) { return convert(node); });
  request_ = {sizeof(TenonRequest),      request.precision,   keep(std::move(symbols)),
              count_of(request.symbols), sizeof(TenonSymbol), keep(std::move(values)),
              count_of(request.values),  sizeof(TenonValue),  keep(std::move(nodes)),
              count_of(request.nodes),   sizeof(TenonNode)};
  if (abi_minor == 0 && request.precision == TENON_PRECISION_HALF) {
    request_.precision = TENON_PRECISION_MIXED;
  }
}

}  // namespace tenon::sdk
