#include "fusion/formula.hpp"

#include <algorithm>

namespace tenon::core {
namespace {

/// An instruction of a MAP.
struct Site {
  const Node* node;
  int32_t index;

  const sdk::Instruction& now() const { return node->expression.instructions[index]; }
  Site operand(size_t number) const { return {node, now().operands[number]}; }
  View view() const {
    return now().opcode == TENON_IR_INPUT ? node->inputs[now().immediate] : View{};
  }
};

bool is_matched_type(TenonType type) { return sdk::is_float(type) || type == TENON_TYPE_BOOL; }

class Matcher {
 public:
  Matcher(Graph& graph, const Order& order, Dim length)
      : graph_(graph), order_(order), length_(length) {}

  bool matches(const Formula& formula, Site site) {
    switch (formula.kind) {
      case Formula::Kind::Tensor:
        return capture(formula.number, site.view());
      case Formula::Kind::Anything:
        return true;
      case Formula::Kind::Number:
        return (found.numbers[formula.number] = number(site)).has_value();
      case Formula::Kind::Exactly:
        return number(site) == formula.value;
      case Formula::Kind::Length:
        return is_length(site, formula.value < 0);
      case Formula::Kind::Either:
        return std::ranges::any_of(formula.parts, [&](const Formula& part) {
          return attempt([&] { return matches(part, site); });
        });
      case Formula::Kind::Reduction:
        return matches_reduction(formula, computed_at(site).view());
      default:
        return matches_operation(formula, computed_at(site));
    }
  }

  Match found;

 private:
  template <class Body>
  bool attempt(Body&& body) {
    Match before = found;
    if (body()) {
      return true;
    }
    found = std::move(before);
    return false;
  }

  /// A state may change between two of a formula's reads.
  bool capture(uint32_t slot, const View& view) {
    View& known = found.tensors[slot];
    if (!view || graph_[view].kind == Storage::Kind::State || !sdk::is_float(graph_[view].type) ||
        graph_[view].scheme) {
      return false;
    }
    known = known ? known : view;
    return known == view;
  }

  const Node* writer_of(const View& view) const {
    const NodeId id = view ? order_.only_writer(view.storage) : kNone;
    return id != kNone && is_matched_type(graph_[view].type) ? &graph_.nodes[id] : nullptr;
  }

  /// The writer, if the view is its result as it is or broadcast.
  const Node* source_of(const View& view, TenonOp op) const {
    const Node* writer = writer_of(view);
    return writer != nullptr && writer->op == op && writer->outputs.size() == 1 &&
                   broadcast_to(writer->outputs[0], view.shape) == view
               ? writer
               : nullptr;
  }

  /// Follows an input back through the MAPs that pass it on.
  Site computed_at(Site site) const {
    while (const Node* map = source_of(site.view(), TENON_OP_MAP)) {
      site = {map, map->expression.results[0]};
    }
    return site;
  }

  bool matches_operation(const Formula& formula, Site site) {
    if (site.now().opcode != formula.number || !is_matched_type(site.now().type)) {
      return false;
    }
    const auto in_order = [&](size_t swap) {
      return attempt([&] {
        size_t number = 0;
        return std::ranges::all_of(formula.parts, [&](const Formula& part) {
          return matches(part, site.operand(number++ ^ swap));
        });
      });
    };
    return in_order(0) ||
           ((formula.number == TENON_IR_ADD || formula.number == TENON_IR_MULTIPLY) && in_order(1));
  }

  bool matches_reduction(const Formula& formula, const View& view) {
    const Node* reduce = source_of(view, TENON_OP_REDUCE);
    if (reduce == nullptr ||
        reduce->attribute(TENON_ATTRIBUTE_REDUCTION).integer != formula.number) {
      return false;
    }
    const Node row{.inputs = reduce->inputs,
                   .expression = sdk::Expression::identity(TENON_TYPE_F32)};
    return matches(formula.parts[0], {&row, 0});
  }

  std::optional<double> number(Site site) {
    site = computed_at(site);
    const sdk::Instruction& now = site.now();
    if (const View view = site.view()) {
      const Storage& storage = graph_[view];
      const int64_t bytes = sdk::type_bytes(storage.type);
      return storage.kind == Storage::Kind::Constant && sdk::is_float(storage.type) &&
                     !storage.scheme && graph_.traffic(view) == static_cast<double>(bytes)
                 ? std::optional<double>(
                       sdk::load_element(storage.type, storage.host.data + view.offset * bytes)
                           .real())
                 : std::nullopt;
    }
    if (now.opcode == TENON_IR_CONSTANT) {
      return now.type == TENON_TYPE_F32 ? sdk::Scalar{now.immediate}.real()
                                        : static_cast<double>(now.immediate);
    }
    if (now.opcode == TENON_IR_CAST && site.operand(0).now().opcode == TENON_IR_CONSTANT &&
        now.type == TENON_TYPE_F32) {
      return number(site.operand(0));
    }
    // Only a number that each run gives anew is made from bits.
    if (now.opcode != TENON_IR_BITCAST) {
      return std::nullopt;
    }
    const auto scalar = std::ranges::lower_bound(
        graph_.scalars, site.operand(0).operand(0).now().immediate, {}, &Scalar::symbol);
    found.scalars.push_back(scalar - graph_.scalars.begin());
    return static_cast<float>(scalar->number);
  }

  bool is_length(Site site, bool inverse) {
    if (length_.constant()) {
      const auto length = static_cast<double>(length_.factor);
      return number(site) == static_cast<float>(inverse ? 1 / length : length);
    }
    if (inverse || site.now().opcode != TENON_IR_CAST ||
        site.operand(0).now().opcode != TENON_IR_MULTIPLY) {
      return false;
    }
    const sdk::Instruction& symbol = site.operand(0).operand(1).now();
    return symbol.opcode == TENON_IR_SYMBOL && symbol.immediate == length_.symbol &&
           number(site.operand(0).operand(0)) == static_cast<double>(length_.factor);
  }

  Graph& graph_;
  const Order& order_;
  Dim length_;
};

}  // namespace

void Match::pin(Graph& graph) const {
  for (const size_t number : scalars) {
    graph.scalars[number].pinned = true;
  }
}

std::optional<Match> match(Graph& graph, const Order& order, const Node& map,
                           const Formula& formula) {
  if (map.op != TENON_OP_MAP || map.outputs.size() != 1 || map.outputs[0].rank() == 0 ||
      !sdk::is_float(graph[map.outputs[0]].type)) {
    return std::nullopt;
  }
  Matcher matcher(graph, order, map.outputs[0].size(-1));
  return matcher.matches(formula, {&map, map.expression.results[0]})
             ? std::optional(std::move(matcher.found))
             : std::nullopt;
}

}  // namespace tenon::core
