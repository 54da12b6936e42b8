#include "speed/kernels.hpp"

#include <cmath>

#include "cases/cases.hpp"

namespace tenon::conformance {
namespace {

constexpr int64_t kWidth = 4096;
// Primes, so that no tile of a kernel lines up with the data's.
constexpr int64_t kRowPeriod = 13;
constexpr int64_t kColumnPeriod = 31;
constexpr int64_t kSequencePeriod = 3;

Shape rows_of(ProblemSize extent) { return {extent.repeating(kRowPeriod), kWidth}; }

void copy_rows(Problem& p, ProblemSize extent) {
  const int32_t x = p.input(kF32, rows_of(extent));
  p.map({x}, {p.output(kF32, rows_of(extent))}, [](auto&, const Terms& in) { return in; });
}

void add_rows(Problem& p, ProblemSize extent) {
  const std::vector inputs{p.input(kF32, rows_of(extent)), p.input(kF32, rows_of(extent))};
  p.map(inputs, {p.output(kF32, rows_of(extent))},
        [](auto&, const Terms& in) { return Terms{in[0] + in[1]}; });
}

void sum_rows(Problem& p, ProblemSize extent) {
  const int32_t x = p.input(kF32, rows_of(extent));
  p.node(TENON_OP_REDUCE, {x}, {p.output(kF32, {rows_of(extent)[0], 1})},
         {{TENON_ATTRIBUTE_REDUCTION, {TENON_REDUCE_SUM}}});
}

void normalize_rows(Problem& p, ProblemSize extent) {
  const std::vector inputs{p.input(kF32, rows_of(extent)),
                           p.with_role(p.input(kF32, {kWidth}), TENON_ROLE_CONSTANT)};
  p.node(TENON_OP_RMS_NORM, inputs, {p.output(kF32, rows_of(extent))},
         {{TENON_ATTRIBUTE_EPSILON, {.real = 1e-5}}});
}

/// One step of decoding, for as many sequences as the size says.
void attend_to_caches(Problem& p, ProblemSize extent) {
  constexpr int64_t kKeys = 1024;
  constexpr int64_t kHeads = 8;
  constexpr int64_t kGroups = 2;
  constexpr int64_t kHeadSize = 128;
  const int64_t sequences = extent.repeating(kSequencePeriod);
  const auto cache = [&] {
    return p.with_role(p.input(kF16, {sequences, kKeys, kGroups, kHeadSize}), TENON_ROLE_STATE);
  };
  const Shape queries{sequences, 1, kHeads, kHeadSize};
  const std::vector inputs{p.input(kF32, queries, uniform(-4, 4)), cache(), cache()};
  p.node(TENON_OP_ATTENTION, inputs, {p.output(kF32, queries)},
         {{TENON_ATTRIBUTE_SCALE, {.real = 1 / std::sqrt(kHeadSize)}}});
}

void multiply_one_row(Problem& p, ProblemSize extent) {
  const int32_t row = p.input(kF32, {1, kWidth});
  const int32_t weights =
      p.quantized(sdk::Scheme::gguf(TENON_FORMAT_Q4_0), {extent.repeating(kColumnPeriod), kWidth});
  multiply(p, row, p.with_role(weights, TENON_ROLE_CONSTANT));
}

template <TenonType kType>
void multiply_squares(Problem& p, ProblemSize extent) {
  const int64_t rows = extent.repeating(kRowPeriod);
  const int64_t columns = extent.repeating(kColumnPeriod);
  const std::vector inputs{
      p.input(kType, {rows, extent.size}),
      p.with_role(p.input(kType, {columns, extent.size}), TENON_ROLE_CONSTANT)};
  p.node(TENON_OP_MATMUL, inputs, {p.output(kType, {rows, columns})});
}

}  // namespace

Problem StandardKernel::problem(ProblemSize extent) const {
  Problem made;
  build(made, extent);
  made.finish();
  return made;
}

double StandardKernel::amount(int64_t size) const {
  return resource == Resource::Memory
             ? static_cast<double>(dense_bytes(problem({size, false}).request))
             : 2 * std::pow(size, 3);
}

const std::vector<StandardKernel>& standard_kernels() {
  constexpr int64_t kAny = 1 << 20;
  static const std::vector<StandardKernel> kernels{
      {"copy", Resource::Memory, 16, kAny, copy_rows, true},
      {"add", Resource::Memory, 16, kAny, add_rows},
      {"sum", Resource::Memory, 16, kAny, sum_rows},
      {"rms_norm", Resource::Memory, 16, kAny, normalize_rows},
      {"attention", Resource::Memory, 1, kAny, attend_to_caches},
      {"matmul_q4_0", Resource::Memory, 64, kAny, multiply_one_row},
      {"matmul_f32", Resource::F32, 128, 4096, multiply_squares<kF32>},
      {"matmul_f16", Resource::F16, 128, 4096, multiply_squares<kF16>}};
  return kernels;
}

uint64_t dense_bytes(const sdk::Value& value) {
  const int64_t count = value.at({}).count();
  return value.scheme ? count / value.scheme->block * value.scheme->block_bytes
                      : count * sdk::type_bytes(value.type);
}

uint64_t dense_bytes(const sdk::Request& request) {
  uint64_t bytes = 0;
  for (const sdk::Value& value : request.values) {
    bytes += dense_bytes(value);
  }
  return bytes;
}

}  // namespace tenon::conformance
