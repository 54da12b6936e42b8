// A format's decoder in the kernel IR, from its description.
#include "fields.hpp"
#include "tenon/sdk/scheme.hpp"

namespace tenon::sdk {
namespace {

Term real(Term integer) { return cast(integer, TENON_TYPE_F32); }

/// Reads the fields of one block, for the value whose number is input 0.
class BlockReader {
 public:
  explicit BlockReader(const Format& format) : format_(format) {}

  Term stored(const Field& field) {
    return field ? joined(field, [&](const Slice& slice) { return read(slice, field.span); })
                 : builder.integer(0);
  }

  Term level() {
    if (!format_.has_integers()) {
      return builder.block_load(format_.code_type, j_);
    }
    const Term code = stored(format_.codes);
    return real(format_.has_codebook() ? codebook_level(code)
                : format_.has_levels() ? look_up(code)
                                       : number_of(format_.codes, code));
  }

  /// A float field.
  Term widened(const Field& field) {
    if (field.slices[0].width == 16) {
      return builder.block_load(TENON_TYPE_F16, builder.integer(field.slices[0].first / 8));
    }
    const Term bits = stored(field);
    if (format_.factor_type == TENON_TYPE_E8M0) {
      return bitcast(select(bits < 2, 0x00200000 << bits, (bits - 1) << 23), TENON_TYPE_F32);
    }
    // Under one more exponent bit, an E4M3 is an f16 that is 256 times too small.
    return format_.factor_type == TENON_TYPE_F16
               ? half_of(bits)
               : half_of(select(equal(bits, 127), builder.integer(0), (bits & 127) << 7)) * 256;
  }

  ExpressionBuilder builder;

 private:
  /// The narrowest load that holds each entry whole.
  Term read(const Slice& slice, int span) {
    const auto bit = [&](int64_t j) { return slice.bit(j / span) - int64_t{slice.first / 8} * 8; };
    int unit = 8;
    for (int64_t entry = 0; entry < 4; ++entry) {
      while (bit(entry * span) % unit + slice.width > unit) {
        unit *= 2;
      }
    }
    const auto count = static_cast<int64_t>(std::bit_ceil(static_cast<unsigned>(format_.block)));
    const Term word = builder.block_load(
        unit == 8    ? TENON_TYPE_U8
        : unit == 16 ? TENON_TYPE_I16
                     : TENON_TYPE_I32,
        affine(j_, count, [&](int64_t j) { return slice.first / 8 + bit(j) / unit * unit / 8; }));
    return bits_of(word, affine(j_, count, [&](int64_t j) { return bit(j) % unit; }), slice.width);
  }

  static Term signed_byte(Term word, Term index) { return (word << (24 - (index & 3) * 8)) >> 24; }

  Term look_up(Term code) {
    const auto words = std::bit_cast<std::array<int32_t, 4>>(format_.levels);
    const auto pair = [&](int first) {
      return select(equal(code & 4, 0), builder.integer(words[first]),
                    builder.integer(words[first + 1]));
    };
    return signed_byte(select(code < 8, pair(0), pair(2)), code);
  }

  Term codebook_level(Term code) {
    const Term word = format_.codes.span == 4 ? code : code * 2 + (j_ >> 2 & 1);
    const Term level = signed_byte(builder.table_load(word), j_);
    const Term signs = stored(format_.signs);
    return format_.nudges()
               ? level + 1 - 2 * signs
               : level * (1 - 2 * bits_of(eight_signs(format_.signs, signs), j_ & 7, 1));
  }

  static Term half_of(Term bits) {
    const Term magnitude = bits & 0x7fff;
    const Term bias = select(magnitude < 0x7c00, bits.constant(112), bits.constant(224));
    const Term value = select(magnitude < 0x400, real(magnitude) * 0x1p-24,
                              bitcast((magnitude << 13) + (bias << 23), TENON_TYPE_F32));
    return bitcast(bitcast(value, TENON_TYPE_I32) | (bits & 0x8000) << 16, TENON_TYPE_F32);
  }

  const Format& format_;
  Term j_ = builder.input(0, TENON_TYPE_I32);
};

}  // namespace

std::vector<int32_t> table_of(const Format& format) {
  const int span = format.codes.span;
  std::vector<int32_t> words(format.entry_count() * span / 4);
  for (size_t i = 0; i < 4 * words.size(); ++i) {
    const auto level = static_cast<uint8_t>(format.levels[format.digit(i / span, i % span)]);
    words[i / 4] |= level << i % 4 * 8;
  }
  return words;
}

Expression decoder_of(const Format& format, const Scheme& scheme) {
  BlockReader block(format);
  const auto times = [&](Term value, const Field& field) {
    return field ? value * real(number_of(field, block.stored(field))) : value;
  };
  Term value = block.level();
  value = format.gain != 1 ? value * format.gain : value;
  value = format.factor ? times(block.widened(format.factor), format.scales) * value : value;
  if (format.offset) {
    const Term offset = block.widened(format.offset) * format.minima.step;
    value = value + (format.minima ? offset * real(block.stored(format.minima)) : offset);
  }
  value = scheme.scale_type != TENON_TYPE_NONE ? value * block.builder.input(1) : value;
  value = scheme.tensor_scale_type != TENON_TYPE_NONE ? value * block.builder.input(2) : value;
  Expression decoder = block.builder.finish({value});
  decoder.table = table_of(format);
  return decoder;
}

Expression fields_of(const Format& format) {
  BlockReader block(format);
  std::vector<Term> fields;
  for (const Field& field : format.fields()) {
    fields.push_back(block.stored(field) ^ field.flip);
  }
  return block.builder.finish(fields);
}

}  // namespace tenon::sdk
