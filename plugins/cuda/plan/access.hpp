// Generated code that reads and writes tensors, and evaluates a MAP over runs of their elements.
#pragma once

#include "plan/source.hpp"

namespace tenon::cuda {

/// An expression for each axis.
using Coordinates = std::vector<std::string>;

/// `width` neighbouring elements along the last axis, from a coordinate that is a multiple of it.
struct Run {
  Coordinates at;
  int width = 1;
};

/// The widest power of two up to `most` that always divides `size`.
int run_width(const Request& request, Dim size, int most);
/// Whether every row is dense, and starts at a multiple of `bytes`.
bool has_aligned_rows(const Request& request, const Value& value, int64_t bytes);
/// "unsigned" if that can count the elements of these sizes, as its division is the cheaper.
std::string_view index_type(const Plan& plan, std::span<const Dim> sizes);

/// Merges those of the first `axes` axes that all these values walk as one.
void merge_axes(Plan& plan, const std::vector<int32_t>& values, int axes);
/// The coordinates of element number `index` of a shape. `name` tells its arguments apart.
Coordinates split_index(Source& source, const std::string& name, const std::string& index,
                        std::span<const Dim> sizes);
/// A run of row number `row`, counted through all axes but the last, from `column`.
Run run_in_row(Source& source, const Value& value, const std::string& row,
               const std::string& column, int width);

/// Expressions for a value's address, and for the offset of the element at the leading coordinates.
std::string address_of(Source& source, int32_t value);
std::string offset_of(Source& source, int32_t value, const Coordinates& at);
/// Statements that move a run between memory and an array. Storing an internal value does nothing.
std::string load(Source& source, int32_t value, const Run& run, const std::string& array);
std::string store(Source& source, int32_t value, const Run& run, const std::string& array);
std::string declare(TenonType type, const std::string& array, int width);
/// Statements that return one element.
std::string return_element(Source& source, int32_t value, const Coordinates& at);

/// The arrays that hold values, by their index.
using Arrays = std::map<int32_t, std::string>;

/// Statements that evaluate a MAP. They load the inputs that `arrays` lacks, and declare the
/// outputs that it lacks; both are added to it.
std::string evaluate_map(Source& source, const Node& map, const Run& run, Arrays& arrays);
std::string store_outputs(Source& source, const Node& node, const Run& run, const Arrays& arrays);

}  // namespace tenon::cuda
