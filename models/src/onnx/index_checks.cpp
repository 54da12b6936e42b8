#include "onnx/index_checks.hpp"

#include "onnx/call.hpp"

namespace tenon::models::onnx {
namespace {

/// A finding is the greatest of the bad indices with its sign bit flipped. That puts 0, which
/// stands for each good one, below them all.
constexpr int64_t kSignBit = INT64_MIN;

/// Nothing unless it is a constant, or a multiple of one of these symbols.
std::optional<int64_t> length_of(Dim size, std::span<const int64_t> symbols) {
  return size.symbol < 0 || (size.symbol < std::ssize(symbols) && symbols[size.symbol] > 0)
             ? std::optional(size.factor * (size.symbol < 0 ? 1 : symbols[size.symbol]))
             : std::nullopt;
}

/// `bad` is an index out of range, or 0.
void require_good(int64_t bad, std::optional<int64_t> length, std::string_view node = {}) {
  if (bad != 0) {
    throw Error(TENON_INVALID_ARGUMENT,
                text(node, node.empty() ? "" : ": ", "the index ", bad, " is out of range",
                     length ? text(" for an axis of size ", *length) : ""));
  }
}

}  // namespace

void check_indices(const Term& indices, Dim size, Negative negative) {
  require(!is_float(indices.type), "its indices must be integers");
  Builder& builder = *indices.builder;
  if (indices.count() == 0) {
    return;
  }
  require(size != 0, "each index is out of range: the axis must not be empty");
  const bool wraps = negative == Negative::FromTheEnd;
  const std::optional<int64_t> length = length_of(size, {});
  if (indices.stored && length) {
    for (int64_t i = 0; i < indices.count().factor; ++i) {
      const auto index = static_cast<int64_t>(indices.stored->at(i));
      require_good(index >= size.factor || index < (wraps ? -size.factor : 0) ? index : 0, length);
    }
    return;
  }
  const Term wide = cast(indices, TENON_TYPE_I64);
  const Term end = builder.size(size);
  const Term bad = select((end <= wide) | (wide < (wraps ? 0 - end : builder.size(0))), wide, 0);
  if (bad.known && std::ranges::all_of(*bad.known, &Number::constant)) {
    std::ranges::for_each(*bad.known, [&](Number each) { require_good(each.whole(), length); });
    return;
  }
  const Term keys = map("xor", {bad, builder.scalar(TENON_TYPE_I64, kSignBit)});
  builder.checks.push_back(
      {builder.node, size, reduce("max", reshape(keys, {keys.count()}), 0).value()});
}

IndexChecks::IndexChecks(const Context& context, Builder& builder)
    : checks_(std::move(builder.checks)), findings_(checks_.size()) {
  if (checks_.empty()) {
    return;
  }
  // A value keeps its graph alive, and that the weights on the host.
  std::vector<Value> findings;
  for (IndexCheck& each : checks_) {
    findings.push_back(std::exchange(each.finding, {}));
  }
  builder.graph.output("indices out of range",
                       findings.size() > 1 ? concat(findings, 0) : findings[0]);
  output_ = Tensor(context, TENON_TYPE_I64, {std::ssize(checks_)});
}

void IndexChecks::enforce(std::span<const int64_t> symbols) {
  if (checks_.empty()) {
    return;
  }
  output_.read(std::span(findings_));
  for (size_t i = 0; i < checks_.size(); ++i) {
    require_good(findings_[i] ^ kSignBit, length_of(checks_[i].size, symbols), checks_[i].node);
  }
}

}  // namespace tenon::models::onnx
