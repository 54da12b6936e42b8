/* load_and_exit LIBTENON DEVICE ROUNDS release|leave: in each round it loads libtenon, multiplies a
 * transposed view through the C API, and either releases and unloads everything or leaves it. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tenon/tenon.h"

static void* library;

#define API(name) ((__typeof__(tenon_##name)*)dlsym(library, "tenon_" #name))
#define CHECK(name, ...)                                \
  if (API(name)(__VA_ARGS__) != TENON_OK) {             \
    fprintf(stderr, #name ": %s\n", API(last_error)()); \
    exit(1);                                            \
  }

static TenonGraph* transposed_product(void) {
  static const float right[] = {1, 0, 1, 1};
  static const int64_t right_shape[] = {2, 2};
  const TenonDim left_shape[] = {{2, -1}, {3, -1}};
  const TenonConstant constant = {.size = sizeof constant,
                                  .type = TENON_TYPE_F32,
                                  .rank = 2,
                                  .shape = right_shape,
                                  .data = right,
                                  .data_bytes = sizeof right};
  TenonGraph* graph = NULL;
  TenonValueId values[2] = {0};
  CHECK(graph_create, &graph)
  CHECK(graph_input, graph, "left", TENON_TYPE_F32, left_shape, 2, &values[0])
  CHECK(graph_apply, graph, "transpose", values, 1, NULL, 0, 0, &values[0])
  CHECK(graph_constant, graph, "right", &constant, &values[1])
  CHECK(graph_apply, graph, "matmul", values, 2, NULL, 0, 0, &values[0])
  CHECK(graph_output, graph, "product", values[0])
  return graph;
}

static void multiply(const char* device, int releases) {
  const float left[] = {1, 2, 3, 4, 5, 6};
  const float expected[] = {5, 4, 7, 5, 9, 6};
  const int64_t shape[] = {2, 3};
  float product[6] = {0};
  TenonGraph* graph = transposed_product();
  TenonRuntime* runtime = NULL;
  TenonContext* context = NULL;
  TenonExecutable* executable = NULL;
  TenonTensor* input = NULL;
  TenonTensor* output = NULL;
  CHECK(runtime_create, NULL, &runtime)
  CHECK(context_create, runtime, device, &context)
  CHECK(executable_create, context, graph, NULL, &executable)
  CHECK(tensor_create, context, TENON_TYPE_F32, shape, 2, &input)
  CHECK(tensor_write, input, left, sizeof left)
  CHECK(executable_run, executable, (const TenonTensor* const*)&input, 1, &output, 1)
  CHECK(tensor_read, output, product, sizeof product)
  for (int i = 0; i < 6; ++i) {
    if (product[i] != expected[i]) {
      fprintf(stderr, "element %d is %g\n", i, product[i]);
      exit(1);
    }
  }
  if (releases) {
    API(runtime_release)(runtime);
    API(context_release)(context);
    API(graph_release)(graph);
    API(tensor_release)(input);
    API(executable_release)(executable);
    API(tensor_release)(output);
  }
}

int main(int argc, char** argv) {
  if (argc != 5) {
    return 2;
  }
  const int releases = strcmp(argv[4], "release") == 0;
  int round = 0;
  for (; round < atoi(argv[3]); ++round) {
    library = dlopen(argv[1], RTLD_NOW);
    if (library == NULL) {
      fprintf(stderr, "%s\n", dlerror());
      return 1;
    }
    multiply(argv[2], releases);
    if (releases && (dlclose(library) != 0 || dlopen(argv[1], RTLD_NOW | RTLD_NOLOAD) != NULL)) {
      fputs("the library stayed loaded\n", stderr);
      return 1;
    }
  }
  printf("%d rounds\n", round);
  return 0;
}
