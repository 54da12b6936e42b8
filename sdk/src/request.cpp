#include "tenon/sdk/request.hpp"

#include <algorithm>
#include <numeric>

#include "tenon/sdk/error.hpp"
#include "tenon/sdk/program.hpp"

namespace tenon::sdk {
namespace {

std::string to_string(const std::vector<Dim>& dims) {
  std::string joined;
  for (const Dim dim : dims) {
    joined += text(joined.empty() ? "" : ",", dim.factor);
    joined += dim.constant() ? "" : text("*s", dim.symbol);
  }
  return text("[", joined, "]");
}

std::string to_string(const Value& value) {
  constexpr std::array<std::string_view, 5> kRoles{"", "activation", "constant", "state",
                                                   "internal"};
  std::string line =
      text(kRoles.at(value.role), " ", type_name(value.type), to_string(value.shape));
  if (value.internal()) {
    return line;
  }
  line += text(" strides ", to_string(value.strides), " aligned ", value.alignment);
  line += value.layout != 0 ? text(" layout ", value.layout) : "";
  line += value.alias != kNone ? text(" over v", value.alias) : "";
  if (value.scheme) {
    line +=
        text(" ", value.scheme->name(), " ", value.scheme->block, "/", value.scheme->block_bytes);
    if (value.scheme->name().starts_with("format_")) {
      line += text(" {", to_string(value.scheme->decoder), "}");
    }
  }
  return line;
}

std::string to_string(const Node& node) {
  std::string line;
  for (const int32_t output : node.outputs) {
    line += text("v", output, " ");
  }
  line += text("= ", op_name(node.op));
  for (const int32_t input : node.inputs) {
    line += input == kNone ? " -" : text(" v", input);
  }
  for (const auto& [key, attribute] : node.attributes) {
    line += text(" a", key, "=", attribute.integer, "/", std::bit_cast<uint64_t>(attribute.real));
  }
  if (node.op == TENON_OP_PROGRAM) {
    const NativeSource native = node.source ? *node.source : NativeSource{};
    return text(line, "\n", print_program(node.expression), native.language, " ",
                native.header.size(), " ", native.header, native.body);
  }
  return node.op == TENON_OP_MAP ? text(line, " {", to_string(node.expression), "}") : line;
}

}  // namespace

int64_t Geometry::count(int axes) const {
  return std::accumulate(shape.begin(), shape.begin() + axes, int64_t{1}, std::multiplies());
}

int64_t Geometry::offset(int64_t index, int axes) const {
  int64_t sum = 0;
  for (int axis = axes - 1; axis >= 0; --axis) {
    sum += index % shape[axis] * strides[axis];
    index /= shape[axis];
  }
  return sum;
}

std::pair<int64_t, int64_t> Geometry::span() const {
  std::pair<int64_t, int64_t> ends{0, 0};
  for (int axis = 0; axis < rank; ++axis) {
    (strides[axis] < 0 ? ends.first : ends.second) += (shape[axis] - 1) * strides[axis];
  }
  return ends;
}

Value Value::dense(TenonType type, std::vector<Dim> shape, std::optional<Scheme> scheme) {
  Value value{.type = type, .shape = std::move(shape), .scheme = std::move(scheme)};
  value.strides.resize(value.shape.size());
  Dim stride = 1;
  for (int axis = value.rank() - 1; axis >= 0; --axis) {
    value.strides[axis] = stride;
    Dim size = value.shape[axis];
    if (value.scheme && axis == value.rank() - 1) {
      size.factor = round_up(size.factor, value.scheme->block);
    }
    require(axis == 0 || size.constant() || stride.constant(),
            "a dense stride cannot be a product of two symbols");
    stride = {stride.factor * std::max<int64_t>(size.factor, 1),
              std::max(stride.symbol, size.symbol)};
  }
  return value;
}

Geometry Value::at(SymbolValues values) const {
  Geometry geometry{.rank = rank()};
  for (int axis = 0; axis < rank(); ++axis) {
    geometry.shape[axis] = shape[axis].at(values);
    geometry.strides[axis] = strides[axis].at(values);
  }
  return geometry;
}

std::pair<int64_t, int64_t> Value::byte_range(SymbolValues values, bool scales) const {
  const Geometry geometry = at(values);
  if (geometry.count() == 0) {
    return {};
  }
  const auto [first, last] = geometry.span();
  const int64_t bytes = scales   ? type_bytes(scheme->scale_type)
                        : scheme ? scheme->block_bytes
                                 : type_bytes(type);
  return {first * bytes, (last / (scheme ? scheme->block : 1) + 1) * bytes};
}

bool Node::operator==(const Node& other) const {
  return op == other.op && inputs == other.inputs && outputs == other.outputs &&
         attributes == other.attributes && expression == other.expression &&
         (source && other.source ? *source == *other.source : source == other.source);
}

bool Request::uses(TenonType type) const {
  return std::ranges::count(values, type, &Value::type) > 0 ||
         std::ranges::any_of(nodes, [&](const Node& node) {
           return std::ranges::count(node.expression.instructions, type, &Instruction::type) > 0;
         });
}

int64_t Request::largest(Dim dim) const {
  if (dim.constant()) {
    return dim.factor;
  }
  const Symbol& symbol = symbols[dim.symbol];
  return dim.factor * (dim.factor < 0 ? symbol.minimum : symbol.maximum);
}

int64_t Request::row_alignment(const Value& value) const {
  int64_t alignment = value.alignment;
  for (int axis = 0; axis + 1 < value.rank(); ++axis) {
    if (largest(value.shape[axis]) > 1) {
      alignment = std::gcd(alignment, divisor(value.strides[axis]) * type_bytes(value.type));
    }
  }
  return alignment;
}

std::string to_string(const Request& request) {
  std::string lines = text("precision ", request.precision, "\n");
  for (size_t i = 0; i < request.symbols.size(); ++i) {
    const Symbol& symbol = request.symbols[i];
    lines +=
        text("s", i, ": ", symbol.minimum, " to ", symbol.maximum, " by ", symbol.divisor, "\n");
  }
  for (size_t i = 0; i < request.values.size(); ++i) {
    lines += text("v", i, ": ", to_string(request.values[i]), "\n");
  }
  for (const Node& node : request.nodes) {
    lines += text(to_string(node), "\n");
  }
  return lines;
}

Schedule Candidate::default_schedule() const {
  Schedule schedule;
  for (const Axis& axis : axes) {
    schedule.push_back(axis.default_value);
  }
  return schedule;
}

}  // namespace tenon::sdk
