#include "onnx/call.hpp"

#include <algorithm>

namespace tenon::models::onnx {

const Term& Call::operator[](size_t number) const {
  require(number < inputs.size() && inputs[number], "input ", number, " is missing");
  return inputs[number];
}

const Numbers& Call::numbers(size_t number) const {
  if (!(*this)[number].known) {
    throw NotKnown{number};
  }
  return *inputs[number].known;
}

Number Call::number(size_t number) const {
  require(numbers(number).size() == 1, "input ", number, " must have one element");
  return numbers(number)[0];
}

Dims Call::sizes(size_t number) const {
  Dims all;
  std::ranges::transform(numbers(number), std::back_inserter(all), &Number::size);
  return all;
}

Shape Call::integers(size_t number) const {
  Shape all;
  std::ranges::transform(sizes(number), std::back_inserter(all), fixed);
  return all;
}

const Attribute& NodeReader::attribute(std::string_view name) const {
  require(has(name), "the attribute ", name, " is missing");
  return node.attributes.find(name)->second;
}

int64_t NodeReader::integer(std::string_view name, std::optional<int64_t> otherwise) const {
  if (otherwise && !has(name)) {
    return *otherwise;
  }
  require(attribute(name).integers.size() == 1, "the attribute ", name, " must be an integer");
  return attribute(name).integers[0];
}

float NodeReader::real(std::string_view name, float otherwise) const {
  require(!has(name) || attribute(name).reals.size() == 1, "the attribute ", name,
          " must be a float");
  return has(name) ? attribute(name).reals[0] : otherwise;
}

Shape NodeReader::list(std::string_view name, const Shape& otherwise) const {
  return has(name) ? attribute(name).integers : otherwise;
}

std::string_view NodeReader::choice(std::string_view name,
                                    std::initializer_list<std::string_view> choices) const {
  const std::string_view chosen = has(name) ? attribute(name).words : *choices.begin();
  require(std::ranges::count(choices, chosen) > 0, "its ", name, " \"", chosen,
          "\" is not supported");
  return chosen;
}

int Call::axis(std::optional<int64_t> otherwise) const {
  return axis_within(integer("axis", otherwise), (*this)[0].rank());
}

Shape Call::list_or_input(std::string_view name, size_t number) const {
  return optional(number) ? integers(number) : list(name, {});
}

TenonType NodeReader::type(std::string_view name, std::optional<TenonType> otherwise) const {
  if (otherwise && integer(name, 0) == 0) {
    return *otherwise;
  }
  const ElementType element = ElementType::numbered(integer(name));
  require(element.bits >= 8, element.name, " is not supported");
  return element.type;
}

const Subgraph& NodeReader::subgraph(std::string_view name) const {
  require(attribute(name).graph != nullptr, "its ", name, " must be a graph");
  return *attribute(name).graph;
}

Lower in_f32(Lower lower) {
  return [lower = std::move(lower)](const Call& call) {
    const TenonType type = call[0].type;
    Call widened = call;
    for (Term& input : widened.inputs) {
      input = is_float(input.type) ? as_real(input) : input;
    }
    Results results = lower(widened);
    for (Term& result : results) {
      result = is_float(result.type) && is_float(type) ? cast(result, type) : result;
    }
    return results;
  };
}

Axes axes_within(const Shape& axes, int rank) {
  Axes all;
  for (const int64_t axis : axes) {
    require(std::ranges::count(all, axis_within(axis, rank)) == 0, "axis ", axis,
            " is named twice");
    all.push_back(axis_within(axis, rank));
  }
  return all;
}

}  // namespace tenon::models::onnx
