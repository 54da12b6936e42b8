#include "harness/lengthened.hpp"

#include <cstring>

namespace tenon::conformance {
namespace {

template <class Struct>
constexpr uint32_t kLongerSize = sizeof(Struct) + 24;

constexpr auto kUnchanged = [](auto&) {};

}  // namespace

template <class Struct, class Change>
const Struct* Lengthened::lengthen(const Struct* first, uint32_t count, const Change& change) {
  if (first == nullptr) {
    return nullptr;
  }
  Bytes& bytes = arrays_.emplace_back(size_t{kLongerSize<Struct>} * count, 0xff);
  for (size_t i = 0; i < count; ++i) {
    Struct element = first[i];
    element.size = kLongerSize<Struct>;
    change(element);
    std::memcpy(&bytes[i * element.size], &element, sizeof element);
  }
  return reinterpret_cast<const Struct*>(bytes.data());
}

const TenonExpression* Lengthened::lengthen(const TenonExpression* expression) {
  return lengthen(expression, 1, [&](TenonExpression& copy) {
    copy.instructions = lengthen(copy.instructions, copy.instruction_count, kUnchanged);
    copy.instruction_stride = kLongerSize<TenonInstruction>;
  });
}

Lengthened::Lengthened(const sdk::Request& request) : abi_(request) {
  const auto value = [&](TenonValue& copy) {
    copy.scheme = lengthen(copy.scheme, 1,
                           [&](TenonScheme& scheme) { scheme.decoder = lengthen(scheme.decoder); });
  };
  const auto node = [&](TenonNode& copy) {
    copy.attributes = lengthen(copy.attributes, copy.attribute_count, kUnchanged);
    copy.attribute_stride = kLongerSize<TenonAttribute>;
    copy.expression = lengthen(copy.expression);
  };
  request_ = lengthen(abi_.get(), 1, [&](TenonRequest& copy) {
    copy.symbols = lengthen(copy.symbols, copy.symbol_count, kUnchanged);
    copy.symbol_stride = kLongerSize<TenonSymbol>;
    copy.values = lengthen(copy.values, copy.value_count, value);
    copy.value_stride = kLongerSize<TenonValue>;
    copy.nodes = lengthen(copy.nodes, copy.node_count, node);
    copy.node_stride = kLongerSize<TenonNode>;
  });
}

}  // namespace tenon::conformance
