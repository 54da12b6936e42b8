#include "generated/subjects.hpp"

namespace tenon::conformance {

Shape subject::batched_rows(Draft& d, sdk::Dim last) {
  const int64_t rank = d.choices.mostly_first<int64_t>("rank", {3, 2, 1, 4, 6, TENON_MAX_RANK});
  Shape shape;
  if (rank > 2 || d.size("batch") > 3) {
    shape.push_back(d.dim("batch"));
  }
  for (int64_t axis = 3; axis < rank; ++axis) {
    shape.emplace_back(axis == rank - 1 ? 2 : 1);
  }
  if (rank > 1 || d.size("rows") > 3) {
    shape.push_back(d.dim("rows"));
  }
  shape.push_back(last);
  return shape;
}

const std::vector<Subject>& subjects() {
  // Grids stop at 65,535 in two of their dimensions, and vocabularies pass 2^17.
  constexpr int64_t kGrid = (1 << 16) + 1;
  constexpr int64_t kLong = (1 << 17) + 1;
  static const std::vector<Extent> rows{{"length", kLong}, {"rows", kGrid}, {"batch", kGrid, 2}};
  static const std::vector<Extent> table{{"width", kGrid}, {"count", kGrid}, {"rows", kLong, 40}};
  static const std::vector<Extent> product{
      {"depth", kGrid, 33}, {"columns", kLong, 9}, {"rows", kGrid}, {"batch", kGrid, 2}};
  static const std::vector<Extent> quantized_product{
      {"blocks", 257, 4}, {"columns", 4097, 17}, {"rows", 1025}, {"batch", 17, 1}};
  static const std::vector<Subject> all{
      {"map", Profile::Base, rows, 1 << 12, subject::map_of_base_types},
      {"map_types", Profile::Optional, rows, 1 << 11, subject::map_of_any_types},
      {"reduce", Profile::Base, rows, 1 << 15, subject::reduce_f32},
      {"reduce_types", Profile::Optional, rows, 1 << 14, subject::reduce_any_type},
      {"gather", Profile::Base, table, 1 << 17, subject::gather},
      {"scatter", Profile::Base, table, 1 << 17, subject::scatter},
      {"matmul", Profile::Base, product, 1 << 18, subject::matmul_f32},
      {"matmul_narrow", Profile::Quantized, product, 1 << 19, subject::matmul_narrow},
      {"matmul_quantized", Profile::Quantized, quantized_product, 1 << 12,
       subject::matmul_quantized},
      {"gather_quantized",
       Profile::Quantized,
       {{"width", 8193, 300}, {"count", 1025}, {"rows", 4097, 9}},
       1 << 16,
       subject::gather_quantized},
      {"dequantize",
       Profile::Quantized,
       {{"length", kGrid, 300}, {"rows", 2049}, {"batch", 33, 2}},
       1 << 14,
       subject::dequantize},
      {"quantize",
       Profile::Quantized,
       {{"length", kGrid, 70}, {"rows", 4097}, {"batch", 33, 2}},
       1 << 14,
       subject::quantize},
      {"norm", Profile::Fused, rows, 1 << 13, subject::norm_or_softmax},
      {"fused_rows", Profile::Fused, rows, 1 << 13, subject::fused_rows},
      {"rope",
       Profile::Fused,
       {{"pairs", 513, 8}, {"heads", 257}, {"rows", kGrid}},
       1 << 12,
       subject::rope},
      {"attention",
       Profile::Fused,
       {{"keys", 32769, 70},
        {"queries", 2049},
        {"head_size", 513, 32},
        {"group_size", 65, 4},
        {"groups", 65, 2},
        {"batch", 257, 2}},
       1 << 17,
       subject::attention},
      {"fused_products",
       Profile::Fused,
       {{"rows", 513, 4}, {"blocks", 65, 2}, {"heads", 33, 2}},
       1 << 5,
       subject::fused_products},
      {"program", Profile::Programs, {{"count", kLong}}, 1 << 12, subject::program_over_elements},
  };
  return all;
}

}  // namespace tenon::conformance
