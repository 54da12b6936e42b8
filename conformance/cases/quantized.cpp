// Every quantization scheme: decoding, products, packing and writing.
#include "cases/cases.hpp"
#include "tenon/sdk/formats/gguf.hpp"

namespace tenon::conformance {
namespace {

using sdk::Scheme;
constexpr Profile kProfile = Profile::Quantized;
constexpr int64_t kDepth = 512;

/// A format that no plugin can know, so it must run the request's decoder.
Scheme future_scheme() {
  sdk::ExpressionBuilder b;
  const sdk::Term code = b.block_load(TENON_TYPE_U8, b.input(0, kI32)) - 100;
  return {.format = 0x7001,
          .block = 16,
          .block_bytes = 16,
          .decoder = b.finish({cast(code, kF32) / 64})};
}

std::vector<Scheme> schemes() {
  std::vector<Scheme> all{future_scheme()};
  for (const sdk::Format& format : sdk::kGgufFormats) {
    all.push_back(Scheme::gguf(format.id));
  }
  // Each kind of value meets a scale per tensor, row and block, and two levels; the scales' types
  // rotate among them.
  constexpr std::array<TenonType, 5> kScales{kF32, kF16, kBf16, TENON_TYPE_E8M0,
                                             TENON_TYPE_F8_E4M3};
  size_t turn = 0;
  for (const TenonType type : {TENON_TYPE_I8, TENON_TYPE_I4, TENON_TYPE_I2, TENON_TYPE_F8_E4M3,
                               TENON_TYPE_F8_E5M2, TENON_TYPE_F4_E2M1}) {
    for (const bool symmetric : {true, false}) {
      if (!symmetric && sdk::compute_type(type) == kF32) {
        continue;
      }
      all.push_back(Scheme::scaled(type, symmetric, 8, TENON_TYPE_NONE, kScales[turn % 5]));
      all.push_back(
          Scheme::scaled(type, symmetric, kDepth, symmetric ? kF32 : kScales[(turn + 1) % 5]));
      all.push_back(
          Scheme::scaled(type, symmetric, turn % 2 == 0 ? 32 : 128, kScales[(turn + 2) % 5]));
      all.push_back(Scheme::scaled(type, symmetric, 16, turn % 2 == 0 ? kScales[4] : kF16, kF32));
      ++turn;
    }
  }
  return all;
}

/// The schemes that models use most: a plugin is likely to have kernels for each.
bool is_common(const Scheme& scheme) {
  const bool per_row =
      scheme.block == kDepth && scheme.scale_type == kF32 &&
      (scheme.value_type == TENON_TYPE_I8 || scheme.value_type == TENON_TYPE_F8_E4M3);
  const bool nvfp4 = scheme.value_type == TENON_TYPE_F4_E2M1 && scheme.block == 16;
  return per_row || nvfp4 || scheme.format == TENON_FORMAT_Q4_0 ||
         scheme.format == TENON_FORMAT_Q8_0 || scheme.format == TENON_FORMAT_Q4_K ||
         scheme.format == TENON_FORMAT_Q6_K || scheme.format == TENON_FORMAT_IQ3_S;
}

int32_t weights(Problem& p, const Scheme& scheme, Shape shape, View view = View::Dense) {
  return p.with_role(p.quantized(scheme, std::move(shape), view), TENON_ROLE_CONSTANT);
}

enum class Use { OneRow, FewRows, ManyRows, Gather, Dequantize };

/// An embedding that is also the output matrix has all of these uses, in one layout.
void use(Problem& p, int32_t table, Use how) {
  const Shape shape = p[table].shape;
  if (how == Use::Gather) {
    p.node(TENON_OP_GATHER, {table, p.input(kI32, {40}, integers(-1, shape[0].factor))},
           {p.output(kF32, {40, shape[1]})});
  } else if (how == Use::Dequantize) {
    p.node(TENON_OP_DEQUANTIZE, {table}, {p.output(kF32, shape)});
  } else {
    const sdk::Dim rows = how == Use::OneRow    ? 1
                          : how == Use::FewRows ? p.symbol({2, 16}, {5, 16})
                                                : p.symbol({17, 512}, {70});
    multiply(p, p.input(kF32, {rows, shape[1]}), table);
  }
}

void add_use_cases(Catalog& catalog, const std::string& prefix, bool quantized,
                   const std::function<int32_t(Problem&)>& table) {
  std::map<Use, std::string> uses{{Use::OneRow, "one_row"},
                                  {Use::FewRows, "few_rows"},
                                  {Use::ManyRows, "many_rows"},
                                  {Use::Gather, "gather"}};
  if (quantized) {
    uses[Use::Dequantize] = "dequantize";
  }
  for (const auto& [each, name] : uses) {
    catalog.problem(kProfile, prefix + name, [=, how = each](Problem& p) {
      use(p, table(p), how);
      for (const auto& other : uses) {
        Problem sibling;
        use(sibling, table(sibling), other.first);
        p.other_uses.push_back(sibling.request);
      }
    });
  }
}

void add_product_cases(Catalog& catalog, const std::string& prefix, const Scheme& scheme) {
  const auto add = [&](const std::string& name, const std::function<void(Problem&)>& build) {
    catalog.problem(kProfile, prefix + name, build);
  };
  const int64_t block = scheme.block;
  for (const Shape& size : std::vector<Shape>{{1, 1, block},
                                              {1, 17, 3 * block},
                                              {1, 130, 4096},
                                              {2, 31, 1024},
                                              {8, 256, 1024},
                                              {9, 33, 5 * block},
                                              {17, 65, 512},
                                              {64, 128, 1024},
                                              {129, 200, 512},
                                              {0, 16, 512},
                                              {3, 0, 512}}) {
    add(text("matmul/", name_of(size)), [=](Problem& p) {
      multiply(p, p.input(kF32, {size[0], size[2]}), weights(p, scheme, {size[1], size[2]}));
    });
  }
  // So few tiles fill a GPU only if their depth is split.
  if (scheme.format == TENON_FORMAT_Q4_K) {
    for (const Shape& size : std::vector<Shape>{{21, 140, 8448}, {90, 70, 4352}}) {
      add(text("matmul/deep/", name_of(size)), [=](Problem& p) {
        multiply(p, p.input(kF32, {size[0], size[2]}), weights(p, scheme, {size[1], size[2]}));
      });
    }
  }
  if (scheme.format == TENON_FORMAT_Q4_0) {
    for (const auto& [type, size] :
         {std::pair{kBf16, Shape{13, 83, 4864}}, {kF16, Shape{4, 6500, 512}}}) {
      add(text("matmul/", type_name(type), "_activations/", name_of(size)),
          [=, type = type, size = size](Problem& p) {
            multiply(p, p.input(type, {size[0], size[2]}), weights(p, scheme, {size[1], size[2]}));
          });
    }
  }
  for (const int64_t rows : {1, 40}) {
    for (const TenonType type : {kF16, kBf16}) {
      add(text("matmul/", type_name(type), "_activations/", rows), [=](Problem& p) {
        p.node(TENON_OP_MATMUL, {p.input(type, {rows, kDepth}), weights(p, scheme, {64, kDepth})},
               {p.output(type, {rows, 64})});
      });
    }
    for (const View view : {View::Misaligned, View::Padded, View::Transposed}) {
      add(text("matmul/", name_of(view), "/", rows), [=](Problem& p) {
        const int64_t columns = view == View::Transposed ? block : 37;
        multiply(p, p.input(kF32, {rows, kDepth}, uniform(), view),
                 weights(p, scheme, {columns, kDepth}, view));
      });
    }
    add(text("matmul/batch/", rows), [=](Problem& p) {
      multiply(p, p.input(kF32, {2, 2, rows, kDepth}),
               weights(p, scheme, {2, 2, 19, kDepth}, View::Broadcast));
    });
    add(text("matmul/quantized_left/", rows), [=](Problem& p) {
      multiply(p, p.quantized(scheme, {rows, kDepth}), p.input(kF32, {21, kDepth}));
    });
    add(text("matmul/both_quantized/", rows), [=](Problem& p) {
      multiply(p, p.quantized(Scheme::gguf(TENON_FORMAT_Q8_0), {rows, kDepth}),
               weights(p, scheme, {21, kDepth}));
    });
  }
}

/// Rows of ordinary, tied, zero, tiny, huge and not finite values.
double awkward(int64_t element, int64_t length, Random& random) {
  constexpr std::array kSizes{1.0, 0.0, 1e-11, 1e-25, 1e-38, 1e-3, 300.0};
  const int64_t row = element / length;
  if (row < std::ssize(kSizes)) {
    return kSizes[row] * (row == 0 || row == 6 ? uniform()(0, random) : 1);
  }
  if (row == 7) {
    return integers(-16, 16)(0, random) / 2;
  }
  constexpr std::array kSpecial{kNan, kInfinity, -kInfinity, -0.0};
  return element % 37 < 4 ? kSpecial[element % 37] : uniform()(0, random);
}

void add_writing_cases(Catalog& catalog, const std::string& prefix, const Scheme& scheme) {
  catalog.problem(kProfile, prefix + "quantize/awkward_rows", [=](Problem& p) {
    const auto fill = [](int64_t i, Random& random) { return awkward(i, kDepth, random); };
    p.node(TENON_OP_QUANTIZE, {p.input(kF32, {9, kDepth}, fill)},
           {p.quantized(scheme, {9, kDepth})});
  });
  catalog.problem(kProfile, prefix + "quantize/partial_block", [=](Problem& p) {
    p.node(TENON_OP_QUANTIZE, {p.input(kBf16, {2, 33, 75}, uniform(), View::Padded)},
           {p.quantized(scheme, {2, 33, 75})});
  });
}

}  // namespace

void add_quantized_cases(Catalog& catalog) {
  for (const Scheme& scheme : schemes()) {
    const std::string prefix = text("quantized/", scheme.name(), "/");
    add_use_cases(catalog, prefix, true,
                  [=](Problem& p) { return weights(p, scheme, {75, kDepth}); });
    catalog.problem(kProfile, prefix + "matmul/exact_with_partial_block", [=](Problem& p) {
      p.request.precision = TENON_PRECISION_EXACT;
      multiply(p, p.input(kF32, {3, 301}), weights(p, scheme, {18, 301}));
    });
    // A reader that takes several blocks at once may be wrong only where they do not divide a row.
    if (scheme.format != TENON_FORMAT_SCALED && scheme.description(0)) {
      catalog.problem(kProfile, prefix + "matmul/odd_factors", [=](Problem& p) {
        constexpr int64_t kOddDepth = int64_t{256} * 3 * 7 * 11;
        multiply(p, p.input(kF32, {1, kOddDepth}), weights(p, scheme, {8, kOddDepth}));
      });
    }
    if (scheme.writable()) {
      add_writing_cases(catalog, prefix, scheme);
    }
    if (is_common(scheme)) {
      add_product_cases(catalog, prefix, scheme);
    }
  }
  for (const TenonType type : kFloats) {
    add_use_cases(catalog, text("tied_weights/", type_name(type), "/"), false, [=](Problem& p) {
      return p.with_role(p.input(type, {203, 576}), TENON_ROLE_CONSTANT);
    });
  }
}

}  // namespace tenon::conformance
