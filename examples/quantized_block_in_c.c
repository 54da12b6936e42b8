/* quantized_block.cpp, on the C API. */
#include <stdio.h>
#include <stdlib.h>

#include "tenon/tenon.h"

enum { kWidth = 256 };
static TenonGraph* graph;

static void check(TenonStatus status) {
  if (status != TENON_OK) {
    fprintf(stderr, "%s\n", tenon_last_error());
    exit(1);
  }
}

/* An op of one input has -1 for `b`. */
static TenonValueId apply(const char* op, TenonValueId a, TenonValueId b) {
  const TenonValueId inputs[] = {a, b};
  check(tenon_graph_apply(graph, op, inputs, b < 0 ? 1 : 2, NULL, 0, 0, &a));
  return a;
}

static TenonValueId linear(TenonValueId x, const char* name, float value) {
  const int64_t shape[] = {kWidth, kWidth};
  float* data = malloc(sizeof(float[kWidth][kWidth]));
  for (int i = 0; data != NULL && i < kWidth * kWidth; ++i) {
    data[i] = value;
  }
  const TenonConstant plain = {.size = sizeof plain,
                               .type = TENON_TYPE_F32,
                               .rank = 2,
                               .shape = shape,
                               .data = data,
                               .data_bytes = sizeof(float[kWidth][kWidth]),
                               .release = free,
                               .release_user = data};
  const TenonDim q4_0 = {TENON_FORMAT_Q4_0, -1};
  const TenonArgument format = {sizeof format, 1, "format", &q4_0, 0};
  TenonValueId weights = -1;
  check(tenon_graph_constant(graph, name, &plain, &weights));
  check(tenon_graph_apply(graph, "quantize", &weights, 1, &format, 1, sizeof format, &weights));
  return apply("matmul", x, apply("transpose", weights, -1));
}

int main(void) {
  const TenonDim row[] = {{1, -1}, {kWidth, -1}};
  TenonValueId x = -1;
  check(tenon_graph_create(&graph));
  check(tenon_graph_input(graph, "x", TENON_TYPE_F32, row, 2, &x));
  const TenonValueId normed = apply("rms_norm", x, -1);
  const TenonValueId gate = apply("silu", linear(normed, "gate", 1.0F / 16), -1);
  const TenonValueId hidden = apply("multiply", gate, linear(normed, "up", 1.0F / 128));
  check(tenon_graph_output(graph, "y", apply("add", x, linear(hidden, "down", 1.0F / 256))));

  TenonRuntime* runtime = NULL;
  TenonContext* context = NULL;
  TenonExecutable* block = NULL;
  TenonTensor* input = NULL;
  TenonTensor* output = NULL;
  float values[kWidth];
  for (int i = 0; i < kWidth; ++i) {
    values[i] = 3;
  }
  check(tenon_runtime_create(NULL, &runtime));
  check(tenon_context_create(runtime, NULL, &context));
  check(tenon_executable_create(context, graph, NULL, &block));
  check(tenon_tensor_create(context, TENON_TYPE_F32, (int64_t[]){1, kWidth}, 2, &input));
  check(tenon_tensor_write(input, values, sizeof values));
  check(tenon_executable_run(block, (const TenonTensor*[]){input}, 1, &output, 1));
  check(tenon_tensor_read(output, values, sizeof values));
  printf("y[0] = %g\n", values[0]);

  tenon_tensor_release(output);
  tenon_tensor_release(input);
  tenon_executable_release(block);
  tenon_graph_release(graph);
  tenon_context_release(context);
  tenon_runtime_release(runtime);
  return 0;
}
