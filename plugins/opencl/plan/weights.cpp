#include "plan/weights.hpp"

#include <algorithm>
#include <numeric>

#include "tenon/sdk/gpu/split_layout.hpp"

namespace tenon::opencl {
namespace {

constexpr int kGroup = 32;
constexpr int kPart = 16;

enum class Reading : uint8_t { Plain, Decoded, Codes, FloatBytes };

/// A power of two that divides the address of each row of a SCALED value.
int64_t scaled_alignment(const Request& request, const Value& value) {
  int64_t bits = int64_t{value.alignment} * 8;
  for (int axis = 0; axis + 1 < value.rank(); ++axis) {
    bits = std::gcd(bits,
                    request.divisor(value.stride(axis)) * type_info(value.scheme->value_type).bits);
  }
  return bits / 8;
}

Reading reading_of(const Request& request, const Value& value) {
  if (!value.scheme) {
    return Reading::Plain;
  }
  const Scheme& scheme = *value.scheme;
  if (value.stride(-1) != Dim(1) || request.divisor(value.size(-1)) % kGroup != 0) {
    return Reading::Decoded;
  }
  switch (scheme.format) {
    case TENON_FORMAT_Q4_0:
    case TENON_FORMAT_Q8_0:
    case TENON_FORMAT_Q4_K:
    case TENON_FORMAT_Q5_K:
    case TENON_FORMAT_Q6_K:
      return Reading::Codes;
    case TENON_FORMAT_SCALED:
      break;
    default:
      return Reading::Decoded;
  }
  const int64_t least_block = scheme.scale_type == TENON_TYPE_NONE ? 2 : kPart;
  if (scheme.value_type == TENON_TYPE_I2 || scheme.block % least_block != 0 ||
      scaled_alignment(request, value) < 2) {
    return Reading::Decoded;
  }
  return is_fp8(scheme.value_type) ? Reading::FloatBytes : Reading::Codes;
}

/// The start of a call, without its closing bracket, of a function of formats.cl for the part
/// `part` of the group at `k`.
std::string format_call(Source& source, int32_t weights, const Coordinates& row) {
  source.include("formats");
  const Value& value = source.value(weights);
  const Scheme& scheme = *value.scheme;
  const std::string offset = offset_of(source, weights, row);
  // A row starts with a block, so the first quotient is the same all along it.
  const auto block_at = [&](std::string_view column) {
    return text("(tn_quotient(", offset, ", ", scheme.block, ") + tn_quotient(", column, ", ",
                scheme.block, "))");
  };
  if (scheme.format != TENON_FORMAT_SCALED) {
    const BlockParts parts = block_parts(source, weights, block_at("k"));
    return text("unpack_", scheme.name(), "(", parts.wide, ", ", parts.rest, ", ", parts.aligned,
                ", (int)(tn_modulo(k, ", scheme.block, ") >> 5), part");
  }
  return text(is_fp8(scheme.value_type) ? "expand_" : "unpack_", type_name(scheme.value_type), "(",
              address_of(source, weights), " + ((", offset, " + k) >> ",
              type_info(scheme.value_type).bits == 4 ? 1 : 0, "), ",
              scaled_alignment(source.request, value) >= 16, ", part, ",
              block_scale_of(source, weights, block_at("k + 16 * part")), " * ",
              tensor_scale_of(source, weights));
}

bool has_format(Reading reading) {
  return reading == Reading::Codes || reading == Reading::FloatBytes;
}

/// Statements that put a part of the group at `k` in `values`.
std::string expand_part(Source& source, int32_t weights, const Coordinates& row) {
  const std::string call = format_call(source, weights, row);
  return reading_of(source.request, source.value(weights)) == Reading::Codes
             ? text("expand_codes(", call, "), values);\n")
             : text(call, ", values);\n");
}

/// The same for any weights, and a run from `first`. The depth is checked unless `step` divides it.
std::string load_run(Source& source, int32_t weights, Coordinates row, int width, int step) {
  row.emplace_back("first");
  return run_width(source.request, source.value(weights).size(-1), step) == step
             ? load(source, weights, {row, width}, "values")
             : load_padded(source, weights, {row, width}, "values", "a.depth");
}

template <class Predicate>
bool any_weights(const Plan& plan, const Product& product, Predicate holds) {
  return std::ranges::any_of(product.all_weights(),
                             [&](int32_t index) { return holds(plan.value(index)); });
}

}  // namespace

bool has_codes(const Plan& plan, const Product& product) {
  return !any_weights(plan, product, [&](const Value& value) {
    return reading_of(plan.request, value) != Reading::Codes;
  });
}

bool has_minima(const Plan& plan, const Product& product) {
  return any_weights(plan, product, [](const Value& value) {
    return value.scheme &&
           (value.scheme->format == TENON_FORMAT_Q4_K || value.scheme->format == TENON_FORMAT_Q5_K);
  });
}

int weight_run(const Plan& plan, const Product& product) {
  const auto in_parts = [&](const Value& value) {
    return has_format(reading_of(plan.request, value));
  };
  return any_weights(plan, product, in_parts) ? kPart : 8;
}

void define_codes(Source& source, const Product& product) {
  define_for_weights(source, product, "Codes", "load_codes", "tn_index k, int part",
                     [&](int32_t weights, const Coordinates& row) {
                       return text("return ", format_call(source, weights, row), ");");
                     });
}

void define_weight_runs(Source& source, const Product& product) {
  const int run = weight_run(source.plan, product);
  source.define("RUN", run);
  define_for_weights(
      source, product, "void", "load_weights", "tn_index first, tn_term values[RUN]",
      [&](int32_t weights, const Coordinates& row) {
        return has_format(reading_of(source.request, source.value(weights)))
                   ? "const tn_index k = first & -32;\nconst int part = (int)(first >> 4) & 1;\n" +
                         expand_part(source, weights, row)
                   : load_run(source, weights, row, run, run);
      });
}

void define_fetching(Source& source, const Product& product, TenonType factor) {
  const bool codes = has_codes(source.plan, product);
  source.define("FETCHES_CODES", codes ? 1 : 0);
  const bool scales = any_weights(source.plan, product,
                                  [](const Value& value) { return value.scheme.has_value(); }) &&
                      factor == TENON_TYPE_F16;
  source.define("SCALES_WEIGHTS", scales ? 1 : 0);
  source.include("fetched");
  const auto fetching = [&](int32_t weights, const Coordinates& row) {
    const Value& value = source.value(weights);
    if (codes) {
      return text("return ", format_call(source, weights, row), ");");
    }
    const std::string first = "const tn_index first = k + 16 * part;\n";
    if (!scales && value.type == factor && dense_row_alignment(source.request, value) >= 16 &&
        run_width(source.request, value.size(-1), kGroup) == kGroup) {
      return text(first, "const tn_address start = ", address_of(source, weights), " + 2 * (long)(",
                  offset_of(source, weights, row),
                  " + first);\nreturn (uint8)(tn_load_words4(start), tn_load_words4(start + 16));");
    }
    return text(first, "float values[16];\n",
                has_format(reading_of(source.request, value))
                    ? expand_part(source, weights, row)
                    : load_run(source, weights, row, kPart, kGroup),
                "return sixteen_factors(values, range);");
  };
  define_for_weights(source, product, "Fetched", "fetch_weights",
                     "tn_index k, int part, Range* range", fetching);
}

}  // namespace tenon::opencl
