#include "constraints/lists.hpp"

#include <utility>

namespace tenon::models::constraints {
namespace {

Counts remaining(Counts counts, int64_t written) {
  return {std::max<int64_t>(counts.least - written, 0),
          counts.bounded() ? counts.most - written : counts.most};
}

Sequence closing_run(const Symbol& item, Counts counts, const Punctuation& marks,
                     Grammar& grammar) {
  const Symbol next = grammar.choice({marks.separator + Sequence{item}});
  return grammar.repeat(next, counts) + marks.close;
}

}  // namespace

Symbol add_ordered_list(std::span<const ListMember> members, const std::optional<Symbol>& other,
                        Counts counts, const Punctuation& marks, Grammar& grammar) {
  const int64_t size = std::ssize(members);
  if (!other && counts.most >= size) {
    counts.most = Counts::kUnbounded;
  }
  // From the last member back, there are two rules for each count of members written before it:
  // `next` writes this member or a later one, and `after` may also close the list.
  const int64_t highest = std::min(counts.bounded() ? counts.most : counts.least, size);
  Sequence next;
  Sequence after;
  bool may_close = true;
  for (int64_t index = size; index >= 0; --index) {
    const Sequence later_next = std::exchange(next, {});
    const Sequence later_after = std::exchange(after, {});
    may_close &= index == size || !members[index].required;
    for (int64_t count = 0; count <= std::min(highest, index); ++count) {
      next.push_back(grammar.rule());
      after.push_back(grammar.rule());
      if (index < size && count < counts.most) {
        if (!members[index].required) {
          grammar.add(next[count], {later_next[count]});
        }
        grammar.add(next[count],
                    members[index].written + Sequence{later_after[std::min(count + 1, highest)]});
      } else if (other && count < counts.most && count + 1 >= counts.least) {
        const Counts more = remaining(counts, count + 1);
        grammar.add(next[count], Sequence{*other} + closing_run(*other, more, marks, grammar));
      }
      grammar.add(after[count], marks.separator + Sequence{next[count]});
      if (may_close && count >= counts.least) {
        grammar.add(after[count], marks.close);
      }
    }
  }
  Symbol list = grammar.choice({marks.open + Sequence{next[0]}});
  if (may_close && counts.least == 0) {
    grammar.add(list, marks.empty);
  }
  return list;
}

Symbol add_array(std::span<const Symbol> items, Counts counts, const Punctuation& marks,
                 Grammar& grammar) {
  Symbol array = grammar.rule();
  if (counts.most > 0) {
    int64_t written = std::min<int64_t>(std::ssize(items), counts.most);
    Sequence rest = closing_run(items.back(), remaining(counts, written), marks, grammar);
    while (--written > 0) {
      rest = {grammar.choice({marks.separator + Sequence{items[written]} + rest})};
      if (written >= counts.least) {
        grammar.add(rest[0], marks.close);
      }
    }
    grammar.add(array, marks.open + Sequence{items[0]} + rest);
  }
  if (counts.least == 0) {
    grammar.add(array, marks.empty);
  }
  return array;
}

}  // namespace tenon::models::constraints
