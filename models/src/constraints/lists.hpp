// The rules of a list whose members come in a fixed order.
#pragma once

#include "constraints/syntax.hpp"

namespace tenon::models::constraints {

struct ListMember {
  Sequence written;
  bool required = false;
};

/// Each member at most once, and then any number of `other`. Those may repeat one another, so only
/// the first counts towards the least number.
Symbol add_ordered_list(std::span<const ListMember> members, const std::optional<Symbol>& other,
                        Counts counts, const Punctuation& marks, Grammar& grammar);

/// The first items in turn, and then the last one as often as the counts allow.
Symbol add_array(std::span<const Symbol> items, Counts counts, const Punctuation& marks,
                 Grammar& grammar);

}  // namespace tenon::models::constraints
