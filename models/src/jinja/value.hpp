// A template's values, which behave as Python's do. Only namespaces, loops and generators change
// once they are made, so threads may share a template's constants.
#pragma once

#include <exception>
#include <functional>
#include <optional>
#include <unordered_map>

#include "jinja/failure.hpp"
#include "jinja/text.hpp"

namespace tenon::models::jinja {

class Value;
class Dict;
class Loop;
struct Arguments;
struct Generator;

enum class Kind : uint8_t {
  Undefined,
  None,
  Boolean,
  Integer,
  Float,
  String,
  List,
  Tuple,
  Range,
  Keys,  // these three are views of a dict
  Values,
  Items,
  Generator,
  Dict,
  Namespace,
  Loop,
  Function
};

using List = MeteredVector<Value>;
using Function = std::function<Value(Arguments&)>;

class Value {
 public:
  Value() {}  // None
  Value(bool truth) : kind_(Kind::Boolean), integer_(truth ? 1 : 0) {}
  Value(int whole) : Value(int64_t{whole}) {}
  Value(size_t count) : Value(static_cast<int64_t>(count)) {}
  Value(int64_t whole) : kind_(Kind::Integer), integer_(whole) {}
  Value(double real) : kind_(Kind::Float), real_(real) {}
  Value(const char* characters) : Value(Text(characters)) {}
  Value(Text characters) : kind_(Kind::String), object_(share(std::move(characters))) {}
  /// `kind` is one that has elements.
  Value(List elements, Kind kind = Kind::List);
  Value(Dict entries);
  Value(Generator generator);

  static Value undefined(std::string_view reason);
  static Value undefined_variable(const Value& name);
  static Value undefined_member(const Value& owner, const Value& key);
  /// One that is past int64. It prints exactly, and computes as a float.
  static Value large_integer(uint64_t whole);
  /// The renderer owns its members, since namespaces may hold each other.
  static Value namespace_of(Dict& members);
  /// `held` is the deepest value that the loop or the function keeps alive.
  static Value loop(std::shared_ptr<Loop> state, const Value& held);
  static Value function(Function call, const Value& held = Value());

  Kind kind() const { return kind_; }
  bool is(Kind kind) const { return kind_ == kind; }
  bool is_whole() const { return is(Kind::Boolean) || is(Kind::Integer); }
  bool is_number() const { return is_whole() || is(Kind::Float); }
  bool is_indexed() const { return kind_ >= Kind::List && kind_ <= Kind::Range; }
  bool is_view() const { return kind_ >= Kind::Keys && kind_ <= Kind::Items; }
  bool has_elements() const { return is_indexed() || is_view(); }
  bool is_same_object(const Value& other) const { return object_ && object_ == other.object_; }
  /// Python's truth.
  bool holds() const;
  /// With its article, for errors: "a string".
  std::string_view description() const;
  /// Fails for an undefined value, and says why it is.
  const Value& defined() const;

  /// Each of these fails for a value of another kind.
  int64_t integer() const;
  double real() const;
  const Text& text() const;
  std::string_view view() const { return text().view(); }
  const Text* text_or_null() const { return is(Kind::None) ? nullptr : &text(); }
  const List& elements() const;
  const Dict& dict() const;
  Dict& members() const;
  Generator& generator() const;
  Loop& loop() const;
  const Function& function() const;
  /// Of a large integer, and else null.
  const Text* digits() const;

  /// Of a number, which the text that it prints as gets.
  Origin origin() const { return origin_; }
  Value with_origin(Origin origin) const;
  /// A string that `safe` or `escape` gave. What is added to it is escaped for HTML.
  bool is_markup() const { return is(Kind::String) && marked_; }
  /// A tuple that `groupby` gave, whose two elements have names.
  bool is_group() const { return is(Kind::Tuple) && marked_; }
  Value marked(bool mark = true) const;

 private:
  enum Absence : int64_t { kForReason, kOfVariable, kOfMember };

  Value(Kind kind, std::shared_ptr<void> object) : kind_(kind), object_(std::move(object)) {}
  /// Notes that it holds `inner`. To destroy a value recurses, so its depth has a limit.
  void contain(const Value& inner);
  template <class Object>
  Object& object_if(bool fits, std::string_view wanted) const;

  Kind kind_ = Kind::None;
  Kind owner_ = Kind::None;  // of an undefined member
  Origin origin_ = Origin::Template;
  bool marked_ = false;
  uint16_t depth_ = 0;
  union {
    int64_t integer_ = 0;
    double real_;
  };
  std::shared_ptr<void> object_;
};

/// Its entries keep their order.
class Dict {
 public:
  struct Entry {
    Value key;
    Value value;
  };

  /// Both fail for a key that cannot be hashed. A key that is absent gives null.
  const Value* find(const Value& key) const;
  void set(const Value& key, Value value);
  const MeteredVector<Entry>& entries() const { return entries_; }

 private:
  size_t place_of(const Value& key) const;

  MeteredVector<Entry> entries_;
  /// From hashes to places. A small dict has none.
  std::unordered_multimap<size_t, size_t, std::hash<size_t>, std::equal_to<>,
                          Metered<std::pair<const size_t, size_t>>>
      places_;
};

/// What `map` and its like give: it has no length, and can be read only once. Its elements are
/// computed at once, and a failure waits for a reader that comes so far.
struct Generator {
  List elements;
  size_t next = 0;
  std::exception_ptr failure{};
};

Value tuple_of(std::initializer_list<Value> elements);

}  // namespace tenon::models::jinja
