// Gathers and scatters.
#include <algorithm>

#include "onnx/call.hpp"
#include "onnx/index_checks.hpp"

namespace tenon::models::onnx {
namespace {

/// As i64, with the negative ones counted from the end. One out of range is an error.
Term wrapped(const Term& indices, Dim size) {
  check_indices(indices, size, Negative::FromTheEnd);
  const Term wide = cast(indices, TENON_TYPE_I64);
  return select(wide < 0, wide + indices.builder->size(size), wide);
}

/// The indices' own coordinates along an axis, which must be the data's too.
Term own_coordinates(const Term& data, const Term& indices, int axis, int behind) {
  const Term coordinates = data.builder->iota(indices.shape[axis], behind);
  if (indices.shape[axis] != data.size(axis) && indices.count() != 0) {
    check_indices(coordinates, data.size(axis), Negative::Refused);
  }
  return coordinates;
}

/// Rows of a tensor whose first axes are taken as one.
struct Places {
  Term table;
  Term rows;  // -1 where a coordinate is out of range

  Places(const Term& data, const Terms& coordinates, const Dims& shape) {
    Builder& builder = *data.builder;
    const auto depth = static_cast<int>(coordinates.size());
    require(depth <= data.rank(), "its indices have more coordinates than its data has axes");
    table = reshape(data, joined({builder.sizes.product(data.sizes(0, depth))},
                                 data.sizes(depth, data.rank())));
    rows = builder.size(0);
    Term inside = builder.scalar(TENON_TYPE_BOOL, 1);
    for (int axis = 0; axis < depth; ++axis) {
      const Term size = builder.size(data.shape[axis]);
      rows = rows * size + coordinates[axis];
      inside = inside & (0 <= coordinates[axis]) & (coordinates[axis] < size);
    }
    rows = broadcast(select(inside, rows, -1), shape);
  }
};

/// No index is negative.
Places element_places(const Term& data, const Term& indices, int axis) {
  require(indices.rank() == data.rank(), "its data and its indices differ in rank");
  Terms coordinates;
  for (int each = 0; each < data.rank(); ++each) {
    coordinates.push_back(
        each == axis ? indices : own_coordinates(data, indices, each, data.rank() - 1 - each));
  }
  return {data, coordinates, indices.shape};
}

Places element_places(const Call& c) {
  const int axis = c.axis(0);
  return element_places(c[0], wrapped(c[1], c[0].shape[axis]), axis);
}

Places tuple_places(const Term& data, const Term& indices, int64_t batch_rank) {
  require(batch_rank >= 0 && batch_rank < indices.rank(),
          "its batch_dims must be below the rank of its indices");
  Terms coordinates;
  for (int axis = 0; axis < batch_rank; ++axis) {
    coordinates.push_back(own_coordinates(data, indices, axis, indices.rank() - 2 - axis));
  }
  for (int64_t i = 0; i < fixed(indices.size(-1)); ++i) {
    coordinates.push_back(
        wrapped(squeezed(slice(indices, -1, i, 1), -1), data.size(batch_rank + i)));
  }
  return {data, coordinates, indices.sizes(0, indices.rank() - 1)};
}

Term overwritten(const Places& places, const Term& updates) {
  Builder& builder = *updates.builder;
  Shape shape;
  std::ranges::transform(places.table.shape, std::back_inserter(shape), fixed);
  const TenonType type = is_half(updates.type) ? TenonType{TENON_TYPE_F32} : updates.type;
  const Value state = builder.graph.state(text("scatter ", builder.states++), type, shape);
  assign(state, places.table.value());
  return updates.with(cast(scatter(state, places.rows.value(), updates.value()), type));
}

/// Each row looks at every update, so rows that are named twice need no atomics.
Term combined(const Places& places, const Term& updates, std::string_view how) {
  Builder& builder = *updates.builder;
  const Term table = flattened(places.table, 1);
  const Term hits =
      equal(builder.iota(table.shape[0], 2), reshape(places.rows, {places.rows.count(), 1}));
  const auto [least, most] = range_of(updates.type);
  const auto with = [&](const char* reduction, const char* op, long double nothing) {
    const Term all =
        reduce(reduction, select(hits, flattened(updates, places.rows.rank()), nothing), 1);
    return map(op, {table, cast(squeezed(all, 1), table.type)});
  };
  return how == "add"   ? with("sum", "add", 0)
         : how == "mul" ? with("product", "multiply", 1)
         : how == "max" ? with("max", "maximum", least)
                        : with("min", "minimum", most);
}

Term scatter_op(const Call& c, const Places& places) {
  require(c[2].type == c[0].type &&
              same_shape(c[2].shape,
                         joined(places.rows.shape, places.table.sizes(1, places.table.rank()))),
          "its updates do not suit its data and its indices");
  const std::string_view how = c.choice("reduction", {"none", "add", "mul", "max", "min"});
  return reshape(how == "none" ? overwritten(places, c[2]) : combined(places, c[2], how),
                 c[0].shape);
}

Term gather_op(const Call& c) {
  const int axis = c.axis(0);
  return gather(c[0], wrapped(c[1], c[0].shape[axis]), axis);
}

Term gather_nd_op(const Call& c) {
  const Places places = tuple_places(c[0], c[1], c.integer("batch_dims", 0));
  return gather(places.table, places.rows);
}

Term tensor_scatter_op(const Call& c) {
  const int axis = c.axis(-2);
  const int rank = c[0].rank();
  const Term first =
      c.optional(2) ? reshape(c[2], joined({c[0].shape[0]}, Dims(rank - 1, 1))) : c.builder.size(0);
  Term place = c.builder.iota(c[0].shape[axis], rank - 1 - axis) - first;
  if (c.choice("mode", {"linear", "circular"}) == "circular") {
    const Term length = c.builder.size(c[0].shape[axis]);
    place = (place % length + length) % length;
  } else if (c[1].size(axis) != 0) {
    check_indices(first, c[0].shape[axis], Negative::Refused);
    check_indices(first + c.builder.size(c[1].size(axis)) - 1, c[0].shape[axis], Negative::Refused);
  }
  return select((0 <= place) & (place < c.builder.size(c[1].size(axis))),
                gather_elements(c[1], broadcast(place, c[0].shape), axis), c[0]);
}

}  // namespace

Term gather_elements(const Term& data, const Term& indices, int axis) {
  const Places places = element_places(data, indices, axis);
  return gather(places.table, places.rows);
}

void add_indexing_ops(OpTable& ops) {
  ops["Gather"] = {"axis", gather_op};
  ops["GatherElements"] = {"axis", [](const Call& c) {
                             const Places places = element_places(c);
                             return gather(places.table, places.rows);
                           }};
  ops["GatherND"] = {"batch_dims", gather_nd_op};
  ops["ScatterElements"] = {"axis reduction",
                            [](const Call& c) { return scatter_op(c, element_places(c)); }};
  ops["ScatterND"] = {"reduction",
                      [](const Call& c) { return scatter_op(c, tuple_places(c[0], c[1], 0)); }};
  ops["TensorScatter"] = {"axis mode", tensor_scatter_op};
}

}  // namespace tenon::models::onnx
