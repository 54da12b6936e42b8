#include <gtest/gtest.h>

#include "tenon/sdk/error.hpp"
#include "tenon/sdk/forms.hpp"

namespace tenon::sdk {
namespace {

/// An RMS norm into a quantized matmul into a MAP.
Request norm_matmul() {
  const Dim rows(1, 0);
  const auto internal = [&](int64_t columns) {
    Value value = Value::dense(TENON_TYPE_F32, {rows, columns});
    value.role = TENON_ROLE_INTERNAL;
    return value;
  };
  return {.symbols = {{1, 8, 1}},
          .values = {Value::dense(TENON_TYPE_F32, {rows, 256}),
                     Value::dense(TENON_TYPE_F32, {5, 256}, Scheme::gguf(TENON_FORMAT_Q4_K)),
                     Value::dense(TENON_TYPE_F16, {rows, 5}), internal(256), internal(5)},
          .nodes = {{TENON_OP_RMS_NORM, {0}, {3}, {{TENON_ATTRIBUTE_EPSILON, {.real = 1e-5}}}},
                    {TENON_OP_MATMUL, {3, 1}, {4}},
                    {TENON_OP_MAP, {4}, {2}, {}, Expression::identity(TENON_TYPE_F32)}}};
}

template <class Body>
TenonStatus status_of(Body body) {
  return guard(body, [](const char*) {});
}

TEST(Request, CrossesTheAbiUnchanged) {
  EXPECT_TRUE(Request::from_abi(AbiRequest(norm_matmul()).get()) == norm_matmul());
}

TEST(Request, ThatBreaksARuleIsRejected) {
  using Change = void (*)(Request&);
  for (const Change change : std::initializer_list<Change>{
           [](Request& r) { r.values[1].shape[1] = 512; },
           [](Request& r) { r.values[0].shape[0].symbol = 1; },
           [](Request& r) { r.values[0].alignment = 2; }, [](Request& r) { r.values[2].alias = 0; },
           [](Request& r) { r.values[2].role = TENON_ROLE_CONSTANT; },
           [](Request& r) { r.nodes[1].inputs = {3}; },
           [](Request& r) { r.nodes[1].outputs = {9}; },
           [](Request& r) { std::swap(r.nodes[0], r.nodes[1]); }}) {
    Request request = norm_matmul();
    change(request);
    EXPECT_EQ(status_of([&] { validate(request); }), TENON_INVALID_ARGUMENT) << to_string(request);
  }
}

TEST(Request, HasSinksOnlyWithTheirAttributeWhichNeedsAbi11) {
  const Value heads = Value::dense(TENON_TYPE_F32, {1, 3, 2, 8});
  Request request{.values = {heads, heads, Value::dense(TENON_TYPE_F32, {2})},
                  .nodes = {{TENON_OP_ATTENTION, {0, 0, 0, kNone, kNone, kNone, 2}, {1}}}};
  EXPECT_EQ(status_of([&] { validate(request); }), TENON_INVALID_ARGUMENT);
  EXPECT_EQ(first_abi_minor(request.nodes[0]), 0U);
  request.nodes[0].attributes[TENON_ATTRIBUTE_SINKS] = {1};
  EXPECT_EQ(status_of([&] { validate(request); }), TENON_OK);
  EXPECT_EQ(first_abi_minor(request.nodes[0]), 1U);
}

TEST(Forms, SortOutANormAProductAndAnEpilogue) {
  Request request = norm_matmul();
  const auto form = std::get<MatmulForm>(classify(request));
  EXPECT_EQ(form.norm, request.nodes.data());
  ASSERT_EQ(form.projections.size(), 1U);
  EXPECT_EQ(form.projections[0].after, &request.nodes[2]);

  request.nodes[2] = {TENON_OP_SOFTMAX, {4}, {2}};
  EXPECT_EQ(status_of([&] { classify(request); }), TENON_DECLINED);
}

}  // namespace
}  // namespace tenon::sdk
