// Small inputs for faults that users of other runtimes have met, with results calculated
// beforehand.
#include <gtest/gtest.h>

#include "cases/cases.hpp"
#include "harness/trial.hpp"

namespace tenon::conformance {
namespace {

/// Blocks of a format with an f16 scale in front, in which every other byte is `codes`.
Bytes uniform_blocks(const sdk::Scheme& scheme, double scale, uint8_t codes, int64_t count = 1) {
  Bytes bytes(count * scheme.block_bytes, codes);
  for (int64_t i = 0; i < count; ++i) {
    reference::store(kF16, &bytes[i * scheme.block_bytes], {scale});
  }
  return bytes;
}

int32_t weights_of(Problem& p, const sdk::Scheme& scheme, Shape shape, Bytes blocks) {
  const int32_t weights = p.with_role(p.quantized(scheme, std::move(shape)), TENON_ROLE_CONSTANT);
  p.sources[weights].blocks = std::move(blocks);
  return weights;
}

void grouped_keys(Problem& p, int64_t rows) {
  const sdk::Scheme q8_0 = sdk::Scheme::gguf(TENON_FORMAT_Q8_0);
  constexpr int64_t kBlocksAHead = int64_t{33} * 2;
  Bytes blocks = uniform_blocks(q8_0, 1, 1, kBlocksAHead);
  std::ranges::copy(uniform_blocks(q8_0, 1, 2, kBlocksAHead), std::back_inserter(blocks));
  const int32_t keys = weights_of(p, q8_0, {2, 4, 33, 64}, blocks);
  p[keys].strides = {33 * 64, 0, 64, 1};
  std::vector<double>& known =
      p.known[multiply(p, p.input(kF32, {2, 4, rows, 64}, constant(1)), keys)];
  known.assign(4 * rows * 33, 64);
  known.resize(8 * rows * 33, 128);
}

/// Each 16 activations have one outlier, whose weight is 0. The others make the whole sum, and lie
/// just short of half a step of 15-bit integers under that outlier.
void small_beside_outliers(Problem& p, int64_t rows, double outlier) {
  const sdk::Scheme q8_0 = sdk::Scheme::gguf(TENON_FORMAT_Q8_0);
  Bytes block = uniform_blocks(q8_0, 1, 1);
  block[2] = block[2 + 16] = 0;
  std::vector<double> activations(16, 0x0.fcp-14);
  activations[0] = outlier;
  const int32_t left = p.input(kF32, {rows, 256}, listed(activations));
  p.known[multiply(p, left, weights_of(p, q8_0, {16, 256}, block))] = {240 * 0x0.fcp-14};
}

void attend_known(Problem& p, TenonType type, int64_t queries, int64_t keys, const Fill& values,
                  const Fill& mask, std::vector<double> known) {
  std::vector<int32_t> inputs{p.input(type, {1, queries, 1, 64}, constant(0)),
                              p.input(type, {1, keys, 1, 64}),
                              p.input(type, {1, keys, 1, 64}, values)};
  if (mask) {
    inputs.insert(inputs.end(), {kNone, p.input(kF32, {1, 1, queries, keys}, mask)});
  }
  const int32_t y = p.node(TENON_OP_ATTENTION, inputs, {p.output(kF32, {1, queries, 1, 64})},
                           {{TENON_ATTRIBUTE_SCALE, {.real = 0.125}}});
  p.known[y] = std::move(known);
}

void add_and_norm_in_place(const Session& session) {
  Problem p;
  const Shape shape{64, 4096};
  const int32_t a = p.input(kF32, shape, listed({1, 2}));
  const int32_t b = p.input(kF32, shape, constant(2));
  const int32_t c = p.map({a, b}, {p.output(kF32, shape)},
                          [](auto&, const Terms& in) { return Terms{in[0] + in[1]}; });
  const int32_t d = p.node(TENON_OP_RMS_NORM, {c}, {p.output(kF32, shape)});
  p[c].alias = a;
  p[d].alias = b;
  p.known = {{c, {3, 4}}, {d, {0.8485, 1.1314}}};
  p.correlated = true;
  Trial trial(session, p, 1);
  trial.run_all();
  const auto binding = trial.bind_default();
  const auto run = [&] {
    trial.load();
    trial.launch(session.queue.get(), binding.get());
  };
  run();
  const std::vector<Bytes> first = trial.verify();
  for (int i = 0; i < 1000; ++i) {
    run();
    ASSERT_TRUE(trial.read() == first) << "run " << i << " differs from the first";
  }
}

}  // namespace

void add_known_fault_cases(Catalog& catalog) {
  using sdk::Scheme;
  const auto add = [&](Profile profile, const std::string& name,
                       const std::function<void(Problem&)>& build) {
    catalog.problem(profile, "known/" + name, [=](Problem& p) {
      p.correlated = true;
      build(p);
    });
  };
  add(Profile::Base, "transposed_left/3", [](Problem& p) {
    const int32_t a = p.input(kF32, {3, 2}, listed({1, 4, 2, 5, 3, 6}), View::Transposed);
    p.known[multiply(p, a, p.input(kF32, {2, 2}, listed({1, 1, 0, 1}), View::Transposed))] = {
        5, 4, 7, 5, 9, 6};
  });
  add(Profile::Base, "transposed_left/1", [](Problem& p) {
    const int32_t a = p.input(kF32, {1, 2}, listed({1, 4}));
    p[a].strides = {1, 3};
    p.known[multiply(p, a, p.input(kF32, {2, 2}, listed({1, 1, 0, 1}), View::Transposed))] = {5, 4};
  });
  for (const int64_t rows : {1, 2, 63, 64}) {
    for (const int64_t columns : {32, 96}) {
      add(Profile::Quantized, text("last_columns/", rows, "x", columns), [=](Problem& p) {
        const Scheme q4_0 = Scheme::gguf(TENON_FORMAT_Q4_0);
        const int32_t w = weights_of(p, q4_0, {columns, 1024}, uniform_blocks(q4_0, 1, 0x99));
        p.known[multiply(p, p.input(kF32, {rows, 1024}, constant(1)), w)] = {1024};
      });
    }
    add(Profile::Quantized, text("grouped_query_broadcast/", rows),
        [=](Problem& p) { grouped_keys(p, rows); });
    add(Profile::Quantized, text("sum_past_f16/", rows), [=](Problem& p) {
      p.known[multiply(p, p.input(kF16, {rows, 4096}, constant(64)),
                       p.input(kF16, {1, 4096}, constant(64)))] = {16777216};
    });
    add(Profile::Base, text("sum_past_f16/f32/", rows), [=](Problem& p) {
      p.known[multiply(p, p.input(kF32, {rows, 4096}, constant(64)),
                       p.input(kF32, {1, 4096}, constant(64)))] = {16777216};
    });
    add(Profile::Fused, text("attention_sum_past_f16/", rows),
        [=](Problem& p) { attend_known(p, kF16, rows, 4096, constant(100), {}, {100}); });
    add(Profile::Quantized, text("activations_past_f16/f16/", rows), [=](Problem& p) {
      const int32_t w =
          p.with_role(p.input(kF16, {64, 256}, constant(0x1p-10)), TENON_ROLE_CONSTANT);
      p.known[multiply(p, p.input(kF32, {rows, 256}, constant(100000)), w)] = {25000};
    });
    add(Profile::Quantized, text("activations_past_f16/q4_k/", rows), [=](Problem& p) {
      const Scheme q4_k = Scheme::gguf(TENON_FORMAT_Q4_K);
      Bytes block = uniform_blocks(q4_k, 0x1p-10, 0x11);
      std::ranges::copy(Bytes{0, 0, 1, 1, 1, 1, 0, 0, 0, 0, 1, 1, 1, 1}, block.begin() + 2);
      p.known[multiply(p, p.input(kF32, {rows, 256}, constant(100000)),
                       weights_of(p, q4_k, {64, 256}, block))] = {25000};
    });
    add(Profile::Quantized, text("weights_past_f16/", rows), [=](Problem& p) {
      const Scheme q8_0 = Scheme::gguf(TENON_FORMAT_Q8_0);
      const int32_t w = weights_of(p, q8_0, {16, 256}, uniform_blocks(q8_0, 0x1p15, 64));
      p.known[multiply(p, p.input(kF32, {rows, 256}, constant(1)), w)] = {0x1p29};
    });
    add(Profile::Quantized, text("subnormal_scale/matmul/", rows), [=](Problem& p) {
      const Scheme q8_0 = Scheme::gguf(TENON_FORMAT_Q8_0);
      const int32_t w = weights_of(p, q8_0, {16, 256}, uniform_blocks(q8_0, 0x1p-20, 127));
      p.known[multiply(p, p.input(kF32, {rows, 256}, constant(1)), w)] = {256 * 1.2112e-4};
    });
  }
  for (const int64_t rows : {1, 64}) {
    add(Profile::Quantized, text("outlier/power_of_two/", rows),
        [=](Problem& p) { small_beside_outliers(p, rows, 1); });
    add(Profile::Quantized, text("outlier/largest_code/", rows), [=](Problem& p) {
      const Scheme q8_0 = Scheme::gguf(TENON_FORMAT_Q8_0);
      const Fill peaks = listed({32639, 32639.6, 32640, 32767.9, -32639, -32767.9, 32768}, 16);
      multiply(p, p.input(kF32, {rows, 256}, peaks),
               weights_of(p, q8_0, {16, 256}, uniform_blocks(q8_0, 1, 1)));
    });
  }
  for (const TenonType type : {kF32, kF16}) {
    add(Profile::Fused, text("fully_masked_row/", type_name(type)), [=](Problem& p) {
      std::vector<double> known(64, 0);
      known.resize(128, 2);
      attend_known(p, type, 2, 3, listed({1, 2, 3}, 64), listed({-kInfinity, 0}, 3), known);
    });
  }
  add(Profile::Quantized, "plane_width/matmul", [](Problem& p) {
    const int32_t right = p.input(kF16, {8, 4, 64, 128}, constant(1), View::Transposed);
    p[right].strides[1] = 0;
    p.known[multiply(p, p.input(kF32, {8, 4, 45, 128}, constant(1)), right)] = {128};
  });
  add(Profile::Base, "plane_width/sum", [](Problem& p) {
    const int32_t x =
        p.input(kF32, {1000}, [](int64_t i, Random&) { return static_cast<double>(i + 1); });
    p.known[p.node(TENON_OP_REDUCE, {x}, {p.output(kF32, {1})},
                   {{TENON_ATTRIBUTE_REDUCTION, {TENON_REDUCE_SUM}}})] = {500500};
  });
  for (const TenonType type : {kI32, kI64}) {
    add(Profile::Base, text("repeated_divisor/", type_name(type)), [=](Problem& p) {
      const int32_t x = p.input(type, {3, 5, 5}, listed({7, 38, 124, -67, 1003}), View::Transposed);
      const int32_t y = p.map({x}, {p.output(type, {3, 5, 5})}, [](auto&, const Terms& in) {
        return Terms{in[0] % 5 + in[0] / 5 % 5 * 10 + in[0] / 5 / 5 * 100};
      });
      p.known[y] = {12, 123, 444, -232, 4003};
    });
  }
  add(Profile::Base, "intermediate_is_an_output", [](Problem& p) {
    const std::vector<int32_t> outputs{p.output(kF32, {3}), p.output(kF32, {3})};
    p.map({p.input(kF32, {3}, listed({0, 1, -1}))}, outputs, [](auto&, const Terms& in) {
      const sdk::Term s = apply(TENON_IR_SIGMOID, in[0] * 1.702);
      return Terms{s, in[0] * s};
    });
    p.known = {{outputs[0], {0.5, 0.8458, 0.1542}}, {outputs[1], {0, 0.8458, -0.1542}}};
  });
  add(Profile::Quantized, "subnormal_scale/dequantize", [](Problem& p) {
    const Scheme q8_0 = Scheme::gguf(TENON_FORMAT_Q8_0);
    const int32_t x = weights_of(p, q8_0, {1, 32}, uniform_blocks(q8_0, 0x1p-20, 127));
    p.known[p.node(TENON_OP_DEQUANTIZE, {x}, {p.output(kF32, {1, 32})})] = {1.2112e-4};
  });
  catalog.add(Profile::Fused, "known/add_and_norm_in_place", add_and_norm_in_place);
}

}  // namespace tenon::conformance
