// A grammar can enforce oneOf only as anyOf. That is sound where no value that is written for one
// branch satisfies another, which is proved here.
#include "constraints/schema.hpp"

namespace tenon::models::constraints {
namespace {

constexpr int kMostProofLevels = 4;

bool scalars_exclude(const Shape& written, const Shape& other, unsigned types) {
  if (written.scalars || other.scalars) {
    const auto in_both = [&](const OrderedJson* value) {
      return (type_of(*value) & types) != 0 && written.may_admit(*value) && other.may_admit(*value);
    };
    return std::ranges::none_of(written.scalars ? *written.scalars : *other.scalars, in_both);
  }
  return (types & (kNullType | kBooleanType)) == 0 &&
         ((types & kNumberTypes) == 0 || written.numbers.apart_from(other.numbers)) &&
         ((types & kStringType) == 0 || written.length.apart_from(other.length));
}

}  // namespace

void Schema::require_exclusive(const Case& taken) {
  for (const auto& [options, chosen] : taken.decisions) {
    for (size_t index = 0; index < options.json->size(); ++index) {
      const OrderedJson* branch = &options.json->at(index);
      if (!branches_.contains(branch)) {
        branches_[branch] = cases({options.at(index)});
      }
      const auto excluded = [&](const Case& other) {
        return excludes(taken.shape, other.shape, 0);
      };
      if (index != chosen && !std::ranges::all_of(branches_[branch], excluded)) {
        options.refuse(text("the keyword oneOf cannot be enforced, since a value of branch ",
                            chosen, " may satisfy branch ", index, " too; use anyOf"));
      }
    }
  }
}

bool Schema::excludes(const Conjunction& written, const Conjunction& other, int depth) {
  const Cases others = cases(other);
  return std::ranges::all_of(cases(written), [&](const Case& one) {
    return std::ranges::all_of(
        others, [&](const Case& another) { return excludes(one.shape, another.shape, depth); });
  });
}

bool Schema::excludes(const Shape& written, const Shape& other, int depth) {
  const auto count = [](const Shape& shape) { return shape.scalars ? shape.scalars->size() : 0; };
  budget_.spend(4 + count(written) * count(other));
  const unsigned types = written.written_types() & other.types;
  const bool deeper = depth < kMostProofLevels;
  const auto arrays_exclude = [&] {
    return written.items.apart_from(other.items) ||
           (deeper && written.items.least > 0 &&
            excludes(item(written, 0), item(other, 0), depth + 1));
  };
  return scalars_exclude(written, other, types & kScalarTypes) &&
         ((types & kArrayType) == 0 || arrays_exclude()) &&
         ((types & kObjectType) == 0 || (deeper && objects_exclude(written, other, depth + 1)));
}

/// By a member that one of them requires, and that has other values in the other or is not written.
bool Schema::objects_exclude(const Shape& written, const Shape& other, int depth) {
  const std::vector<std::string> listed = written.listed_names();
  budget_.spend(listed.size() * (8 + other.required.size()));
  const auto differs = [&](const std::string& name) {
    return excludes(property(written, name), property(other, name), depth);
  };
  const auto unlisted = [&](const std::string& name) {
    return std::ranges::find(listed, name) == listed.end();
  };
  return (!written.is_open() && std::ranges::any_of(other.required, unlisted)) ||
         std::ranges::any_of(written.required, differs) ||
         std::ranges::any_of(other.required, differs);
}

}  // namespace tenon::models::constraints
