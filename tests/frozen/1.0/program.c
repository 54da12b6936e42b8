/* An application of version 1.0. usage: program DEVICE MODEL
 * It prints a product's kernel, its last element, and the token that the model puts after a text.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tenon/models.h"

#define SIZE 16

static void must(TenonStatus status) {
  if (status != TENON_OK) {
    fprintf(stderr, "%s\n", tenon_last_error());
    exit(1);
  }
}

static void square(TenonContext* context) {
  const TenonDim sizes[] = {{SIZE, -1}, {SIZE, -1}};
  const int64_t shape[] = {SIZE, SIZE};
  const TenonCompileOptions options = {sizeof options, TENON_PRECISION_MIXED};
  float numbers[SIZE * SIZE];
  for (int i = 0; i < SIZE * SIZE; ++i) {
    numbers[i] = (float)(i % 7);
  }
  TenonGraph* graph = NULL;
  TenonValueId factors[2];
  TenonValueId product = -1;
  must(tenon_graph_create(&graph));
  must(tenon_graph_input(graph, "x", TENON_TYPE_F32, sizes, 2, factors));
  factors[1] = factors[0];
  must(tenon_graph_apply(graph, "matmul", factors, 2, NULL, 0, 0, &product));
  must(tenon_graph_output(graph, "square", product));

  TenonExecutable* executable = NULL;
  TenonTensor* tensors[2] = {NULL, NULL};
  const TenonPlanInfo* plan = NULL;
  must(tenon_executable_create(context, graph, &options, &executable));
  must(tenon_tensor_create(context, TENON_TYPE_F32, shape, 2, tensors));
  must(tenon_tensor_write(tensors[0], numbers, sizeof numbers));
  must(tenon_executable_run(executable, (const TenonTensor* const*)tensors, 1, tensors + 1, 1));
  must(tenon_tensor_read(tensors[1], numbers, tenon_tensor_info(tensors[1])->bytes));
  must(tenon_executable_plan(executable, NULL, 0, &plan));
  printf("%s: %s\n%g\n", plan->launches[0]->device, plan->launches[0]->kernel,
         numbers[SIZE * SIZE - 1]);
  tenon_tensor_release(tensors[0]);
  tenon_tensor_release(tensors[1]);
  tenon_executable_release(executable);
  tenon_graph_release(graph);
}

static void feed(void* session, const int32_t* tokens, uint64_t count) {
  must(tenon_session_feed(session, tokens, count, NULL));
}

static void continue_text(TenonContext* context, const char* path, const char* text) {
  const TenonSessionOptions options = {.size = sizeof options,
                                       .cache_type = TENON_TYPE_F32,
                                       .context_length = 32,
                                       .precision = TENON_PRECISION_EXACT};
  TenonModel* model = NULL;
  TenonTokenizer* tokenizer = NULL;
  TenonSession* session = NULL;
  int32_t next = -1;
  must(tenon_model_open(path, &model));
  must(tenon_tokenizer_open(path, &tokenizer));
  must(tenon_session_create(context, model, &options, &session));
  must(tenon_tokenizer_encode(tokenizer, text, strlen(text), 1, feed, session));
  must(tenon_session_sample(session, NULL, &next));
  printf("%d\n", next);
  tenon_session_release(session);
  tenon_tokenizer_release(tokenizer);
  tenon_model_release(model);
}

int main(int count, char** words) {
  const char* const settings[] = {"strict=true"};
  const TenonRuntimeOptions options = {sizeof options, 1, settings, NULL, NULL};
  TenonRuntime* runtime = NULL;
  TenonContext* contexts[2] = {NULL, NULL};
  must(tenon_runtime_create(&options, &runtime));
  must(tenon_context_create(runtime, words[1], contexts));
  must(tenon_context_create(runtime, "cpu", contexts + 1));
  square(contexts[0]);
  continue_text(contexts[1], words[2], "The sky is");
  tenon_context_release(contexts[0]);
  tenon_context_release(contexts[1]);
  tenon_runtime_release(runtime);
  return 0;
}
