// Quantizing and decoding. Constant weights become Tenon's quantized constants, which a matmul
// decodes.
#include "tenon/quantization.hpp"

#include <algorithm>

#include "onnx/call.hpp"

namespace tenon::models::onnx {
namespace {

/// Input `number`, a scale or a zero point, as f32 that broadcasts against input 0.
Term spread_parameter(const Call& c, size_t number) {
  const Term given = cast(c[number], TENON_TYPE_F32);
  if (given.count() == 1) {
    return reshape(given, {});
  }
  const int axis = c.axis(1);
  const int64_t block = c.integer("block_size", 0);
  if (block == 0) {
    return reshape(given, joined({given.count()}, Dims(c[0].rank() - 1 - axis, 1)));
  }
  require(block > 0 && given.rank() == c[0].rank() &&
              given.shape[axis] == (fixed(c[0].shape[axis]) - 1) / block + 1,
          "its scales do not suit its blocks");
  return gather(given, c.builder.iota(c[0].shape[axis]) / block, axis);
}

Term quantize_op(const Call& c) {
  const TenonType type = c.optional(2) ? c[2].type : c.type("output_dtype", TENON_TYPE_U8);
  const TenonType precision =
      c.type("precision", is_float(c[1].type) ? c[1].type : TenonType{TENON_TYPE_F32});
  const auto operand = [&](const Term& x) {
    return c.has("precision") ? rounded(x, precision) : cast(x, precision);
  };
  Term y = cast(operand(operand(c[0]) / operand(spread_parameter(c, 1))), TENON_TYPE_F32);
  y = is_float(type) ? y : map("round", {y});
  y = c.optional(2) ? y + spread_parameter(c, 2) : y;
  require(!is_float(type) || c.flag("saturate", true), "quantizing to FP8 must saturate");
  // Four-bit codes are kept in bytes.
  const int shrink = c.optional(2).stored && c[2].stored->element.bits == 4 ? 16 : 1;
  const auto [least, most] = range_of(type);
  return cast(minimum(maximum(y, least / shrink), (most + 1) / shrink - 1), type);
}

Results dynamic_quantize_op(const Call& c) {
  const Term flat = reshape(c[0], {c[0].count()});
  const Term least = minimum(squeezed(reduce("min", flat, 0), 0), 0);
  const Term span = maximum(squeezed(reduce("max", flat, 0), 0), 0) - least;
  const Term scale = select(not_equal(span, 0), span / 255, 1);
  const auto code = [](const Term& x) { return minimum(maximum(x, 0), 255); };
  const Term zero = map("round", {code(-least / scale)});
  return {cast(code(map("round", {c[0] / scale}) + zero), TENON_TYPE_U8), scale,
          cast(zero, TENON_TYPE_U8)};
}

/// Rows of two's-complement codes, each padded to whole blocks, and an f32 scale for each block.
struct Codes {
  Codes(int64_t row_count, int64_t row_length, int64_t block_length, int code_bits)
      : rows(row_count),
        length(row_length),
        block(block_length),
        bits(code_bits),
        blocks((length + block - 1) / block),
        bytes(count_of(std::array{rows, blocks, block}) * bits / 8),
        scales(rows * blocks) {}

  Term as_weights(Builder& builder, const std::string& name, const std::string& key) && {
    const Scheme scheme = Scheme::scaled(bits == 8   ? TENON_TYPE_I8
                                         : bits == 4 ? TENON_TYPE_I4
                                                     : TENON_TYPE_I2,
                                         block, TENON_TYPE_F32, TENON_TYPE_NONE, false);
    const auto kept = std::make_shared<Codes>(std::move(*this));
    return builder.term(builder.graph.constant(name, {TENON_TYPE_F32,
                                                      {kept->rows, kept->length},
                                                      std::as_bytes(std::span(kept->bytes)),
                                                      kept,
                                                      &scheme,
                                                      std::as_bytes(std::span(kept->scales)),
                                                      nullptr,
                                                      key}));
  }

  int64_t rows;
  int64_t length;
  int64_t block;
  int bits;
  int64_t blocks;
  std::vector<uint8_t> bytes;
  std::vector<float> scales;
};

/// The code that stands for 0 in Tenon's signed schemes.
int middle_code(const Stored& codes) {
  return codes.element.type == TENON_TYPE_U8 ? 1 << (codes.element.bits - 1) : 0;
}

bool is_symmetric_matrix(const Call& c) {
  const Stored* codes = c[0].stored.get();
  const Stored* zeros = c.optional(2).stored.get();
  if (codes == nullptr || codes->element.bits > 8 || is_float(c[0].type) || c[0].rank() != 2 ||
      c[0].count() == 0 || !c[1].stored || c[1].type != TENON_TYPE_F32 ||
      (c.optional(2) && zeros == nullptr)) {
    return false;
  }
  for (int64_t i = 0; zeros != nullptr && i < count_of(zeros->shape); ++i) {
    if (zeros->at(i) != middle_code(*codes)) {
      return false;
    }
  }
  return zeros != nullptr || middle_code(*codes) == 0;
}

/// Nothing unless Tenon has a scheme for it. Blocks run along the axis that a matmul sums over.
Term quantized_matrix(const Call& c) {
  const Stored& given = *c[0].stored;
  const Stored& scales = *c[1].stored;
  const bool one_scale = c[1].count() == 1;
  const int64_t block = one_scale ? 0 : c.integer("block_size", 0);
  const auto is_right_side = [&](const Node& node) {
    return node.op == "MatMul" && node.inputs.size() == 2 && c.wants(0) &&
           node.inputs[1] == c.node.outputs[0];
  };
  const int along = one_scale   ? (std::ranges::any_of(c.graph.nodes, is_right_side) ? 0 : 1)
                    : block > 0 ? c.axis(1)
                                : 1 - c.axis(1);
  const int64_t length = given.shape[along];
  if (block < 0 || block > length || (block > 0 ? block : length) * given.element.bits % 16 != 0) {
    return {};
  }
  Codes codes(given.shape[1 - along], length, block > 0 ? block : length, given.element.bits);
  require(one_scale || count_of(scales.shape) == std::ssize(codes.scales),
          "its scales do not suit its input");
  for (int64_t row = 0; row < codes.rows; ++row) {
    const auto source = [&](int64_t column, int64_t columns) {
      return along == 1 ? row * columns + column : column * codes.rows + row;
    };
    for (int64_t i = 0; i < codes.blocks; ++i) {
      codes.scales[row * codes.blocks + i] =
          static_cast<float>(scales.at(one_scale ? 0 : source(i, codes.blocks)));
    }
    for (int64_t i = 0; i < length; ++i) {
      const int code = (static_cast<int>(given.at(source(i, length))) - middle_code(given)) &
                       ((1 << codes.bits) - 1);
      const int64_t bit = (row * codes.blocks * codes.block + i) * codes.bits;
      codes.bytes[bit / 8] |= code << (bit % 8);
    }
  }
  const std::string key =
      derived_key(text("DequantizeLinear ", along, " ", block), {&given, &scales});
  return moved(std::move(codes).as_weights(c.builder, given.name, key), 1, along);
}

/// Whether a product reads the node's result beside that of another DequantizeLinear.
bool meets_codes(const Call& c) {
  const auto is_decoded = [&](const std::string& name) {
    return std::ranges::any_of(c.graph.nodes, [&](const Node& node) {
      return node.op == "DequantizeLinear" && std::ranges::count(node.outputs, name) > 0;
    });
  };
  return c.wants(0) && std::ranges::any_of(c.graph.nodes, [&](const Node& node) {
           return node.inputs.size() > 1 && node.inputs[1] == c.node.outputs[0] &&
                  lists("Gemm MatMul", node.op) && is_decoded(node.inputs[0]);
         });
}

Term dequantize_op(const Call& c) {
  const TenonType type = c.type("output_dtype", c[1].type);
  if (const Term weights = type == TENON_TYPE_F32 && is_symmetric_matrix(c) && !meets_codes(c)
                               ? quantized_matrix(c)
                               : Term{}) {
    c.builder.exact = true;
    return weights;
  }
  const Term codes = cast(c[0], TENON_TYPE_F32);
  const Term scale = spread_parameter(c, 1);
  Term y = rounded((c.optional(2) ? codes - spread_parameter(c, 2) : codes) * scale, type);
  if (type == TENON_TYPE_F32 && (c[0].type == TENON_TYPE_I8 || c[0].type == TENON_TYPE_U8) &&
      c.integer("block_size", 0) == 0) {
    y.coded = std::make_shared<Terms>(
        Terms{c[0], scale, c.optional(2) ? reshape(c[2], scale.shape) : Term{}});
  }
  return y;
}

/// A zero point that is not the middle code adds a constant to each block, which meets that block's
/// sum of inputs.
Term zero_point_terms(const Call& c, const Codes& codes) {
  require(c[3].stored != nullptr, "its zero points must be a constant");
  const Stored& zeros = *c[3].stored;
  const int64_t each_byte = 8 / codes.bits;
  const int64_t row_bytes = (codes.blocks + each_byte - 1) / each_byte;
  require(count_of(zeros.shape) == codes.rows * (is_float(c[3].type) ? codes.blocks : row_bytes),
          "its zero points do not suit its blocks");
  std::vector<float> offsets = codes.scales;
  for (int64_t i = 0; i < std::ssize(offsets); ++i) {
    const int64_t block = i % codes.blocks;
    const long double zero =
        is_float(c[3].type)
            ? zeros.at(i)
            : static_cast<int>(zeros.at(i / codes.blocks * row_bytes + block / each_byte)) >>
                      (block % each_byte * codes.bits) &
                  ((1 << codes.bits) - 1);
    offsets[i] *= static_cast<float>((1 << (codes.bits - 1)) - zero);
  }
  const Term x =
      padded(cast(c[0], TENON_TYPE_F32), -1, 0, codes.blocks * codes.block - codes.length,
             c.builder.scalar(TENON_TYPE_F32, 0));
  const Term sums = squeezed(
      reduce("sum", reshape(x, joined(x.sizes(0, x.rank() - 1), {codes.blocks, codes.block})), -1),
      -1);
  const std::string key =
      derived_key(text("zero points ", codes.rows, " ", codes.blocks, " ", codes.bits),
                  {&zeros, c[2].stored.get()});
  const Term table = c.builder.term(
      c.builder.graph.constant(zeros.name, {codes.rows, codes.blocks}, std::move(offsets), key));
  return cast(matmul(sums, moved(table, 1, 0)), c[0].type);
}

Term matmul_n_bits_op(const Call& c) {
  const int64_t bits = c.integer("bits", 4);
  const int64_t block = c.integer("block_size");
  const int64_t length = c.integer("K");
  require(
      (bits == 2 || bits == 4 || bits == 8) && block >= 16 && block % 16 == 0 && block <= 1 << 16,
      "it takes 2, 4 or 8 bits, in blocks of a multiple of 16");
  require(c[1].stored && c[2].stored && !c.optional(4),
          "its weights and scales must be constants, with no group index");
  const Stored& packed = *c[1].stored;
  require(c[0].size(-1) == length && length > 0 &&
              count_of(std::array{c.integer("N"), (length + block - 1) / block,
                                  block * bits / 8}) == std::ssize(packed.bytes),
          "its weights do not suit K and N");
  Codes codes(c.integer("N"), length, block, static_cast<int>(bits));
  require(count_of(c[2].stored->shape) == std::ssize(codes.scales),
          "its scales do not suit its blocks");
  const int top_bits = bits == 8 ? 0x80 : bits == 4 ? 0x88 : 0xaa;
  std::ranges::transform(packed.bytes, codes.bytes.begin(),
                         [&](std::byte each) { return std::to_integer<int>(each) ^ top_bits; });
  for (int64_t i = 0; i < std::ssize(codes.scales); ++i) {
    codes.scales[i] = static_cast<float>(c[2].stored->at(i));
  }
  // The levels from 2 on allow 16-bit floats or bytes.
  c.builder.exact |= c[0].type == TENON_TYPE_F32 && c.integer("accuracy_level", 0) < 2;
  const Term correction = c.optional(3) ? zero_point_terms(c, codes) : Term{};
  const std::string key = derived_key(text("MatMulNBits ", bits), {&packed, c[2].stored.get()});
  Term y = matmul(c[0], moved(std::move(codes).as_weights(c.builder, packed.name, key), 1, 0));
  y = correction ? y + correction : y;
  return c.optional(5) ? y + c[5] : y;
}

/// The zero points are taken out afterwards, by the sums of rows and of columns.
Term matmul_integer_op(const Call& c) {
  require(c[0].rank() > 1 && c[1].rank() > 1, "it takes matrices");
  const SignedBytes a(c[0], c.optional(2).rank() == 1 ? unsqueezed(c[2], 1) : c.optional(2));
  const SignedBytes b(c[1], c.optional(3));
  Term sums = c.builder.term(matmul(a.bytes.value(), b.bytes.value()));
  sums = a.zero ? sums - a.zero * reduce("sum", b.bytes, -2) : sums;
  if (!b.zero) {
    return sums;
  }
  const Term rows = reduce("sum", a.bytes, -1);
  const Term length = cast(c.builder.size(c[0].size(-1)), TENON_TYPE_I32);
  return sums - b.zero * (a.zero ? rows - a.zero * length : rows);
}

}  // namespace

SignedBytes::SignedBytes(const Term& codes, const Term& given_zero) : bytes(codes) {
  require(codes.type == TENON_TYPE_I8 || codes.type == TENON_TYPE_U8, "it must have i8 or u8");
  zero = given_zero ? cast(given_zero, TENON_TYPE_I32) : codes.builder->scalar(TENON_TYPE_I32, 0);
  if (codes.type == TENON_TYPE_U8) {
    bytes = cast(map("xor", {codes, codes.builder->scalar(codes.type, 128)}), TENON_TYPE_I8);
    zero = zero - 128;
  }
  const int middle = codes.type == TENON_TYPE_U8 ? 128 : 0;
  bool all_zero =
      zero.known && std::ranges::all_of(*zero.known, [](Number each) { return each.value == 0; });
  if (const Stored* many = given_zero.stored.get()) {
    all_zero = std::ranges::all_of(
        many->bytes, [&](std::byte each) { return std::to_integer<int>(each) == middle; });
  }
  zero = all_zero ? Term{} : zero;
}

bool multiply_as_integers(const Term& x, const Term& weights, int filters) {
  if (!x.coded || !weights.coded || (*x.coded)[1].count() != 1 || x.rank() < 2 ||
      weights.rank() < 2) {
    return false;
  }
  // An i32 holds the sum of so many products of two bytes, with their zero points.
  constexpr int64_t kMostTerms = INT32_MAX / (255 * 255);
  const int axis = axis_within(filters, weights.rank());
  const Dim depth =
      axis == 0 ? x.builder->sizes.product(weights.sizes(1, weights.rank())) : weights.size(-2);
  const Term& scale = (*weights.coded)[1];
  return (scale.count() == 1 || scale.rank() == weights.rank() - axis) &&
         x.builder->sizes.at_most(depth, kMostTerms);
}

void add_quantization_ops(OpTable& ops) {
  ops["QuantizeLinear"] = {"axis block_size output_dtype precision saturate", quantize_op};
  ops["DequantizeLinear"] = {"axis block_size output_dtype", dequantize_op};
  ops["DynamicQuantizeLinear"] = {"", dynamic_quantize_op, 3};
  ops["MatMulInteger"] = {"", matmul_integer_op};
  ops["com.microsoft.MatMulNBits"] = {"K N bits block_size accuracy_level", matmul_n_bits_op};
}

}  // namespace tenon::models::onnx
