// Generated code that reads and writes tensors, and evaluates a MAP over runs of their elements.
#pragma once

#include "tenon/sdk/gpu/source.hpp"

namespace tenon::sdk::gpu {

/// An expression of the type tn_index for each axis.
using Coordinates = std::vector<std::string>;

/// `width` neighbouring elements of a row, from a column that is a multiple of that power of two.
struct Run {
  Coordinates at;
  int width = 1;
};

/// The end of the name of the function that loads or stores so many bytes.
std::string access_name(int64_t bytes);
/// The widest power of two up to `most` that always divides `size`.
int run_width(const Request& request, Dim size, int most);
/// A power of two that divides the address of each row, or 0 if rows are not plain and dense.
int64_t dense_row_alignment(const Request& request, const Value& value);

/// A value's sizes without the last few.
inline std::span<const Dim> leading(const Value& value, size_t dropped = 1) {
  return std::span(value.shape).first(value.shape.size() - dropped);
}
/// Joins those of the first `axes` axes that all these values, of one shape there, walk as one.
void merge_axes(Request& request, std::vector<int32_t> values, int axes);
/// The coordinates of element number `index` of a shape. `name` tells its arguments apart.
Coordinates split_index(Source& source, const std::string& name, const std::string& index,
                        std::span<const Dim> sizes);
/// A run of a value's row number `row`, which counts through all axes but the last.
Run run_in_row(Source& source, int32_t value, const std::string& row, const std::string& column,
               int width);

/// The tn_address of a part of a value.
std::string address_of(Source& source, int32_t value, Touch touch = Touch::Read,
                       Part part = Part::Data);
/// In elements, as tn_index: a stride, and the offset of the element at the leading coordinates.
std::string stride_of(Source& source, int32_t value, int axis);
std::string offset_of(Source& source, int32_t value, const Coordinates& at);

/// An expression for element `offset` of a plain array at `address`, and a statement that sets it.
std::string read_element(TenonType type, const std::string& address, const std::string& offset);
std::string write_element(TenonType type, const std::string& address, const std::string& offset,
                          const std::string& value);
/// An expression for up to four bytes of any alignment, as a tn_uint.
std::string read_bytes(const std::string& address, int count);
/// An expression for the scale of a quantized value's block, or for its tensor scale: 1 if absent.
std::string block_scale_of(Source& source, int32_t value, const std::string& block);
std::string tensor_scale_of(Source& source, int32_t value);
/// Defines the table of a scheme's decoder as an array of int, and returns its name.
std::string define_table(Source& source, const Scheme& scheme);

/// The type that kernel code holds an element in, and a declaration of an array of them.
std::string_view held_type(TenonType type);
std::string declare(TenonType type, const std::string& array, int width);

/// Statements that move a run between any value and an array, in the widest accesses that its
/// alignment allows. Storing an internal value does nothing.
std::string load(Source& source, int32_t value, const Run& run, const std::string& array);
std::string store(Source& source, int32_t value, const Run& run, const std::string& array);
/// As `load`, for a run that may pass the row's end or lie beyond it: those elements are 0.
/// `length` is an expression for the row's size.
std::string load_padded(Source& source, int32_t value, const Run& run, const std::string& array,
                        const std::string& length);
/// Statements that return one element.
std::string return_element(Source& source, int32_t value, const Coordinates& at);
/// Statements that store one element, which is given as an expression.
std::string store_one(Source& source, int32_t value, const Coordinates& at,
                      std::string_view element);

/// The arrays that hold a run of each value, by its index. The names of new ones get `prefix`.
struct Held {
  std::string prefix = "x";
  std::map<int32_t, std::string> arrays{};

  /// Statements that declare an array for a value that has none, and fill it if `loads`.
  std::string add(Source& source, int32_t value, const Run& run, bool loads);
};

/// Statements that evaluate a MAP, and store nothing. They load the inputs that are not held.
std::string evaluate_map(Source& source, const Node& map, const Run& run, Held& held);
std::string store_outputs(Source& source, const Node& node, const Run& run, const Held& held);

/// Whether decoders and norms go through the tn_gradual_ functions. They do not where they feed a
/// sum of products, which flushes what they would keep.
bool emulates_subnormals(const Plan& plan);

}  // namespace tenon::sdk::gpu
