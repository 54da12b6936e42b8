#include "tenon/sdk/gpu/weights.hpp"

#include <numeric>

#include "tenon/sdk/gpu/split_layout.hpp"

namespace tenon::sdk::gpu {
namespace {

constexpr int kWidestLoad = 16;
constexpr int64_t kLongestRow = 1 << 28;  // whose bytes an int counts

std::optional<Format> description_of(const Request& request, const Value& value) {
  if (value.scheme) {
    return value.scheme->description(request.largest(value.size(-1)));
  }
  const int bits = type_info(value.type).bits;
  return compute_type(value.type) == TENON_TYPE_F32
             ? std::optional(scaled_codes(value.type, bits, 128 / bits))
             : std::nullopt;
}

/// The nearest run whose codes lie in the same 16 bytes as the first run's.
int partner_of(const Format& format) {
  const Slice& low = format.codes.slices[0];
  for (int runs = 1; low.width * 16 < 128 * format.codes.span && runs <= 4; runs *= 2) {
    if (low.bit(16 * runs / format.codes.span) - low.first < 128) {
      return runs;
    }
  }
  return 0;
}

/// A number that divides the bytes from the tensor's first row to any other.
int64_t row_distance(const Request& request, const Value& value) {
  int64_t elements = 0;
  for (int axis = 0; axis + 1 < value.rank(); ++axis) {
    const Dim stride{std::abs(value.stride(axis).factor), value.stride(axis).symbol};
    elements = std::gcd(elements, request.divisor(stride));
  }
  return value.scheme
             ? elements / std::gcd(elements, value.scheme->block) * value.scheme->block_bytes
             : elements * type_bytes(value.type);
}

std::optional<WeightReader> scheme_reader(const Request& request, const Value& value) {
  const bool suits = value.scheme && request.divisor(value.size(-1)) % 32 == 0;
  return suits ? WeightReader::of(request, value) : std::nullopt;
}

/// Statements that declare `codes`, for the run number `run`.
std::string read_codes(Source& source, const WeightReader& reader, int32_t value,
                       const Coordinates& row) {
  reader.define(source);
  return text(reader.row(source, value, row), "Codes codes = unpack_", reader.name,
              "(TN_ARGUMENTS row, fetch_", reader.name,
              "(TN_ARGUMENTS row, run), run, 0);\ncodes.scale *= row.factor;\n");
}

}  // namespace

std::optional<WeightReader> WeightReader::of(const Request& request, const Value& value,
                                             bool pairs) {
  const std::optional<Format> format = description_of(request, value);
  const bool split = value.layout == kSplitLayout;
  if (!format || value.stride(-1) != Dim(1) || request.largest(value.size(-1)) > kLongestRow ||
      (format->has_codebook() && !split)) {
    return std::nullopt;
  }
  const bool scaled = format->id == TENON_FORMAT_SCALED;
  const auto array = [&](int start, int bytes) {
    const int pitch = split || scaled ? bytes : format->bytes;
    const int64_t apart = split ? 0 : std::gcd(row_distance(request, value), scaled ? 0 : start);
    const int64_t base = split ? kWidestLoad : std::gcd(value.alignment, kWidestLoad);
    return Array{start, pitch, static_cast<int>(std::gcd(std::gcd(base, pitch), apart))};
  };
  WeightReader reader{*format, "", pairs ? partner_of(*format) : 0,
                      array(format->wide_start(), format->wide_bytes()),
                      array(format->rest_start(), format->bytes - format->wide_bytes())};
  reader.rest.alignment = scaled  ? std::max(format->factor.bits() / 8, 1)
                          : split ? std::min(reader.rest.alignment, reader.wide.alignment)
                                  : reader.rest.alignment;
  reader.has_pair_table = split && gpu::has_pair_table(*format);
  reader.name = text(value.scheme ? value.scheme->name() : std::string(type_name(value.type)), "_",
                     format->bytes, "_", value.layout, "_", reader.wide.alignment);
  const int whole = reader.piece_values() * std::max(reader.partner, 1);
  return request.divisor(value.size(-1)) % whole == 0 ? std::optional(reader) : std::nullopt;
}

std::string WeightReader::row(Source& source, int32_t value, const Coordinates& at,
                              int number) const {
  const Value& weights = source.value(value);
  const std::string offset = offset_of(source, value, at);
  const std::string block =
      weights.scheme ? text("tn_quotient(", offset, ", ", weights.scheme->block, ")") : offset;
  const auto advanced = [&](const std::string& array, int64_t pitch, int start = 0) {
    return text(array, " + (TN_CAST(tn_long, ", block, ") * ", pitch, " + ", start, ")");
  };
  const std::string data = address_of(source, value);
  SplitArrays arrays{advanced(data, wide.pitch, wide.start), advanced(data, rest.pitch, rest.start),
                     data};
  std::string factor = "1.0f";
  if (weights.layout == kSplitLayout) {
    arrays = split_arrays(source, value);
    arrays = {advanced(arrays.wide, wide.pitch), advanced(arrays.rest, rest.pitch), arrays.table};
  } else if (!weights.scheme) {
    arrays.wide = advanced(data, type_bytes(weights.type));
  } else if (format.id == TENON_FORMAT_SCALED) {
    arrays.wide = advanced(data, weights.scheme->block_bytes);
    factor = tensor_scale_of(source, value);
    if (format.factor) {
      arrays.rest =
          advanced(address_of(source, value, Touch::Read, Part::Scales), format.factor.bits() / 8);
    } else {
      factor += " * " + block_scale_of(source, value, block);
    }
  }
  return text("const WeightRow row = {", number, ", ", arrays.wide, ", ", arrays.rest, ", ",
              arrays.table, ", ", factor, "};\n");
}

std::string factor_widening(const Format& format) {
  return text("tn_decode_", format.has_gguf_bytes() ? "gguf_" : "", type_name(format.factor_type));
}

bool has_integer_codes(const Plan& plan, const Product& product) {
  return std::ranges::all_of(product.all_weights(), [&](int32_t index) {
    const std::optional<WeightReader> reader = scheme_reader(plan.request, plan.value(index));
    return reader && reader->format.has_integers();
  });
}

bool has_any_codes(const Plan& plan, const Product& product) {
  return std::ranges::any_of(product.all_weights(), [&](int32_t index) {
    return scheme_reader(plan.request, plan.value(index)).has_value();
  });
}

void define_load_codes(Source& source, const Product& product) {
  bool minima = false;
  define_for_weights(source, product, "Codes", "load_codes", "int run",
                     [&](int32_t value, const Coordinates& row) {
                       const auto reader = scheme_reader(source.request, source.value(value));
                       minima = minima || reader.value().format.offset;
                       return read_codes(source, reader.value(), value, row) + "return codes;";
                     });
  source.define("HAS_MINIMA", minima ? 1 : 0);
}

std::string load_weights(Source& source, int32_t value, const Coordinates& row, int width,
                         int step) {
  const Value& weights = source.value(value);
  if (const auto reader = scheme_reader(source.request, weights); reader && width == 16) {
    const Format& format = reader->format;
    return text("const int run = TN_CAST(int, k >> 4);\n", read_codes(source, *reader, value, row),
                "TN_EXPAND(codes, ",
                format.has_integers() ? "tn_integer_code(byte, codes)"
                                      : text("tn_decode_", type_name(format.code_type), "(byte)"),
                ", values)\n");
  }
  Run run{row, width};
  run.at.emplace_back("k");
  // Without a check of the depth, the loads of several rows are under way together.
  return run_width(source.request, weights.size(-1), step) == step
             ? load(source, value, run, "values")
             : load_padded(source, value, run, "values", "a.depth");
}

void define_load_weights(Source& source, const Product& product, int width) {
  define_for_weights(source, product, "void", "load_weights",
                     text("tn_index k, TN_INOUT tn_term values[", width, "]"),
                     [&](int32_t value, const Coordinates& row) {
                       return load_weights(source, value, row, width, width);
                     });
}

}  // namespace tenon::sdk::gpu
