#include "plan/weights.hpp"

#include <algorithm>

#include "tenon/sdk/gpu/split_layout.hpp"

namespace tenon::hip {
namespace {

constexpr int kPieceTerms = 16;
constexpr std::array<TenonFormat, 4> kCentredFormats{TENON_FORMAT_Q4_0, TENON_FORMAT_Q5_0,
                                                     TENON_FORMAT_Q8_0, TENON_FORMAT_Q6_K};
constexpr std::array<TenonFormat, 4> kFormatsWithMinima{TENON_FORMAT_Q4_1, TENON_FORMAT_Q5_1,
                                                        TENON_FORMAT_Q4_K, TENON_FORMAT_Q5_K};

bool has_minimum(const Value& weights) {
  return std::ranges::count(kFormatsWithMinima, weights.scheme->format) > 0;
}

/// Whether each piece of a SCALED value is an aligned vector of bytes under one scale.
bool is_scaled_bytes(const Request& request, const Value& weights) {
  const Scheme& scheme = *weights.scheme;
  return scheme.format == TENON_FORMAT_SCALED && scheme.value_type == TENON_TYPE_I8 &&
         (scheme.scale_type == TENON_TYPE_NONE || scheme.block % kPieceTerms == 0) &&
         weights.alignment >= kPieceTerms &&
         std::all_of(weights.strides.begin(), weights.strides.end() - 1,
                     [&](Dim stride) { return request.divisor(stride) % kPieceTerms == 0; });
}

bool is_codes(const Request& request, const Value& weights) {
  return weights.scheme && weights.stride(-1) == Dim(1) && weights.alignment >= 2 &&
         request.divisor(weights.size(-1)) % (2 * kPieceTerms) == 0 &&
         (has_minimum(weights) || std::ranges::count(kCentredFormats, weights.scheme->format) > 0 ||
          is_scaled_bytes(request, weights));
}

/// An expression of the type Codes.
std::string codes_of(Source& source, int32_t weights, const Coordinates& row) {
  source.include("codes");
  const Scheme& scheme = *source.value(weights).scheme;
  const std::string start = offset_of(source, weights, row);
  if (scheme.format == TENON_FORMAT_SCALED) {
    const std::string offset = text("(", start, " + 32 * pair + 16 * half)");
    return text(
        "Codes{vector_at<true>(", address_of(source, weights), " + ", offset, "), ",
        block_scale_of(source, weights, text("tn_quotient(", offset, ", ", scheme.block, ")")),
        " * ", tensor_scale_of(source, weights), ", 0.0f}");
  }
  const int64_t pairs = scheme.block / (2 * kPieceTerms);
  const BlockParts parts = block_parts(
      source, weights,
      text("(tn_quotient(", start, ", ", scheme.block, ") + tn_quotient(pair, ", pairs, "))"));
  return text("codes_", scheme.name(), "<", parts.aligned ? "true" : "false", ">(", parts.wide,
              ", ", parts.rest, ", 2 * (int)tn_modulo(pair, ", pairs, ") + half)");
}

}  // namespace

bool are_codes(const Plan& plan, const Product& product) {
  return std::ranges::all_of(product.all_weights(), [&](int32_t index) {
    return is_codes(plan.request, plan.value(index));
  });
}

bool are_factors(const Plan& plan, const Product& product, Factor factor) {
  constexpr std::array<TenonType, 5> kTypes{TENON_TYPE_F32, TENON_TYPE_F16, TENON_TYPE_BF16,
                                            TENON_TYPE_I8, TENON_TYPE_NONE};
  return plan.request.divisor(product.depth) % kPieceTerms == 0 &&
         std::ranges::all_of(product.all_weights(), [&](int32_t index) {
           return plan.value(index).type == kTypes.at(static_cast<size_t>(factor)) &&
                  dense_row_alignment(plan.request, plan.value(index)) >= 16;
         });
}

void define_load_codes(Source& source, const Product& product) {
  const bool minima = std::ranges::any_of(
      product.all_weights(), [&](int32_t index) { return has_minimum(source.value(index)); });
  source.define("HAS_MINIMA", minima ? 1 : 0);
  define_for_weights(source, product, "Codes", "load_codes", "tn_index pair, int half",
                     [&](int32_t weights, const Coordinates& row) {
                       return text("return ", codes_of(source, weights, row), ";");
                     });
}

void define_load_weights(Source& source, const Product& product) {
  const auto loading = [&](int32_t weights, Coordinates row) {
    const Value& value = source.value(weights);
    if (is_codes(source.request, value)) {
      return text("decode_piece(", codes_of(source, weights, row), ", values);");
    }
    row.emplace_back("(32 * pair + 16 * half)");
    // Without a check of the depth, the loads of several rows are under way together.
    return source.request.divisor(value.size(-1)) % kPieceTerms == 0
               ? load(source, weights, {row, kPieceTerms}, "values")
               : load_padded(source, weights, {row, kPieceTerms}, "values", "a.depth");
  };
  define_for_weights(source, product, "void", "load_weights",
                     "tn_index pair, int half, tn_term values[16]", loading);
}

void define_weight_row(Source& source, const Product& product) {
  define_for_weights(source, product, "tn_address", "weight_row", "int",
                     [&](int32_t weights, const Coordinates& row) {
                       return text("return ", address_of(source, weights), " + (tn_long)",
                                   offset_of(source, weights, row), " * ",
                                   type_bytes(source.value(weights).type), ";");
                     });
}

}  // namespace tenon::hip
