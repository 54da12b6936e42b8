// Sequences of tensors, which the host keeps between stages.
#include "onnx/ops/arrays.hpp"
#include "onnx/runner.hpp"

namespace tenon::models::onnx {
namespace {

/// The place that an input names among so many, or else the last.
ptrdiff_t position_of(const HostCall& c, size_t input, size_t count) {
  const auto size = static_cast<long double>(c[0].sequence().size());
  const long double given = c.given(input) ? c.number(input) : static_cast<long double>(count) - 1;
  const long double place = given < 0 ? given + size : given;
  require(place >= 0 && place < count, "the position ", given,
          " is out of range for a sequence of ", size);
  return static_cast<ptrdiff_t>(place);
}

Helds sequence_insert_op(const HostCall& c) {
  Helds items = c[0].sequence();
  items.insert(items.begin() + position_of(c, 2, items.size() + 1), c[1]);
  return {Held::of(std::move(items))};
}

Helds sequence_erase_op(const HostCall& c) {
  Helds items = c[0].sequence();
  items.erase(items.begin() + position_of(c, 1, items.size()));
  return {Held::of(std::move(items))};
}

Helds split_to_sequence_op(const HostCall& c) {
  const Stored& x = c[0].on_host();
  const int axis = axis_within(c.integer("axis", 0), static_cast<int>(x.shape.size()));
  const int64_t total = x.shape[axis];
  const bool listed = c.given(1) && !c[1].shape().empty();
  Helds parts;
  int64_t start = 0;
  while (listed ? std::ssize(parts) < count_of(c[1].shape()) : start < total) {
    const int64_t asked =
        Number{c.given(1) ? c[1].on_host().at(listed ? std::ssize(parts) : 0) : 1}.whole();
    require(listed ? asked >= 0 && asked <= total - start : asked > 0, "its parts do not fit into ",
            total);
    const Stored part = sliced(x, axis, start, std::min(asked, total - start));
    start += part.shape[axis];
    const bool drops = !c.given(1) && !c.flag("keepdims", true);
    parts.push_back(drops ? Held::of(without_axis(part, axis)) : Held::of(part, c[0].varying_axes));
  }
  require(start == total, "its parts do not add up to ", total);
  return {Held::of(std::move(parts))};
}

Helds concat_from_sequence_op(const HostCall& c) {
  std::vector<Stored> parts;
  for (const Held& item : c[0].sequence()) {
    parts.push_back(c.flag("new_axis") ? with_axis(item.on_host(), c.integer("axis"))
                                       : item.on_host());
  }
  Stored whole = concatenated(parts, c.integer("axis"));
  std::vector<bool> varying(whole.shape.size());
  varying[axis_within(c.integer("axis"), static_cast<int>(varying.size()))] = true;
  return {Held::of(std::move(whole), std::move(varying))};
}

Helds sequence_map_op(const HostCall& c) {
  const Subgraph& body = c.subgraph("body");
  std::vector<Helds> lists(body.outputs.size());
  for (size_t i = 0; i < c[0].sequence().size(); ++i) {
    Helds inputs;
    for (const Held& input : c.inputs) {
      require(!input.items || input.items->size() == c[0].sequence().size(),
              "its sequences differ in length");
      inputs.push_back(input.items ? (*input.items)[i] : input);
    }
    for (size_t number = 0; const Held& output : c.runner.inner(body).run(inputs)) {
      lists[number++].push_back(output);
    }
  }
  Helds results;
  std::ranges::transform(lists, std::back_inserter(results),
                         [](const Helds& each) { return Held::of(each); });
  return results;
}

}  // namespace

void add_sequence_ops(OpTable& ops) {
  ops["SequenceEmpty"] =
      Op::hosted("dtype", [](const HostCall&) { return Helds{Held::of(Helds())}; });
  ops["SequenceConstruct"] =
      Op::hosted("", [](const HostCall& c) { return Helds{Held::of(c.inputs)}; });
  ops["SequenceAt"] = Op::hosted("", [](const HostCall& c) {
    return Helds{c[0].sequence()[position_of(c, 1, c[0].sequence().size())]};
  });
  ops["SequenceLength"] = Op::hosted("", [](const HostCall& c) {
    return Helds{Held::of(Stored::of({}, Shape{std::ssize(c[0].sequence())}))};
  });
  ops["SequenceInsert"] = Op::hosted("", sequence_insert_op);
  ops["SequenceErase"] = Op::hosted("", sequence_erase_op);
  ops["SplitToSequence"] = Op::hosted("axis keepdims", split_to_sequence_op);
  ops["ConcatFromSequence"] = Op::hosted("axis new_axis", concat_from_sequence_op);
  ops["SequenceMap"] = Op::hosted("body", sequence_map_op, SIZE_MAX);
}

}  // namespace tenon::models::onnx
