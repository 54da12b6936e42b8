// Gathers and scatters.
#include <algorithm>

#include "onnx/call.hpp"
#include "onnx/index_checks.hpp"
#include "onnx/unsigned.hpp"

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
  if (!data.builder->sizes.at_most(indices.shape[axis], data.size(axis)) && indices.count() != 0) {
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

Term scatter_op(const Call& c, const Places& places) {
  const Dims shape = joined(places.rows.shape, places.table.sizes(1, places.table.rank()));
  const Term updates = fitted(c[2], shape);
  require(c[2].type == c[0].type && same_shape(updates.shape, shape),
          "its updates do not suit its data and its indices");
  const std::string_view how = c.choice("reduction", {"none", "add", "mul", "max", "min", "mean"});
  if (how == "mean") {
    require(is_float(c[0].type), "the mean of integers is not supported");
    const Term table = as_real(places.table);
    const Term one = c.builder.scalar(table.type, 1);
    const Term sums = scattered(table, places.rows, as_real(updates), "add");
    const Term counts =
        scattered(broadcast(one, table.shape), places.rows, broadcast(one, shape), "add");
    return reshape(cast(sums / counts, c[0].type), c[0].shape);
  }
  const std::string_view op = how == "none" ? "set" : how == "mul" ? "multiply" : how;
  return reshape(scattered(places.table, places.rows, updates, op), c[0].shape);
}

Term gather_op(const Call& c) {
  const int axis = c.axis(0);
  return gather(c[0], wrapped(c[1], c[0].shape[axis]), axis);
}

Term gather_nd_op(const Call& c) {
  const Places places = tuple_places(c[0], c[1], c.integer("batch_dims", 0));
  return gather(places.table, places.rows);
}

Term reverse_sequence_op(const Call& c) {
  const int time = axis_within(c.integer("time_axis", 0), 2);
  require(c[0].rank() >= 2 && c.integer("batch_axis", 1) == 1 - time,
          "its two axes must be the first two");
  const Term lengths = reshape(c[1], joined({c[1].count()}, Dims(c[0].rank() - 2 + time, 1)));
  check_indices(lengths, c.builder.sizes.add(c[0].size(time), 1), Negative::Refused);
  const Term steps = c.builder.iota(c[0].size(time), c[0].rank() - 1 - time);
  return gather_elements(
      c[0], broadcast(select(steps < lengths, lengths - 1 - steps, steps), c[0].shape), time);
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

Term scattered(const Term& table, const Term& rows, const Term& updates, std::string_view how) {
  const bool orders = how == "max" || how == "min";
  const auto value = [&](const Term& x) {
    return widened(orders ? in_signed_order(x) : x).value();
  };
  const Term made = table.builder->term(table.builder->graph.apply(
      text("scatter_", how).c_str(), {value(table), rows.value(), value(updates)}));
  return cast(orders ? from_signed_order(made, table.type) : made, table.type);
}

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
  ops["ReverseSequence"] = {"batch_axis time_axis", reverse_sequence_op};
  ops["TensorScatter"] = {"axis mode", tensor_scatter_op};
}

}  // namespace tenon::models::onnx
