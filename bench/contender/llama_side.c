/* llama.cpp, with every layer on the device and flash attention on. bench/speed.py compiles this
 * against the peer's own headers. */
#include <llama.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "side.h"

static struct llama_model* model;
static struct llama_context* context;
static int thread_count;
static int sequence_count;
static struct llama_batch batch;

static void require(bool holds, const char* what) {
  if (!holds) {
    fprintf(stderr, "llama.cpp cannot %s\n", what);
    _Exit(1);
  }
}

static void log_errors(enum ggml_log_level level, const char* text, void* user) {
  (void)user;
  if (level == GGML_LOG_LEVEL_ERROR) {
    fputs(text, stderr);
  }
}

int side_open(const char* path, const char* device, int threads) {
  llama_log_set(log_errors, NULL);
  llama_backend_init();
  const bool on_cpu = strcmp(device, "cpu") == 0;
  require(on_cpu || llama_supports_gpu_offload(), "find a GPU");
  struct llama_model_params options = llama_model_default_params();
  options.n_gpu_layers = on_cpu ? 0 : 999;
  model = llama_model_load_from_file(path, options);
  require(model != NULL, "load the model");
  thread_count = threads;
  return llama_vocab_n_tokens(llama_model_get_vocab(model));
}

void side_begin(SideSession shape) {
  sequence_count = shape.sequences;
  llama_batch_free(batch);
  batch = llama_batch_init(shape.length > sequence_count ? shape.length : sequence_count, 0, 1);
  struct llama_context_params options = llama_context_default_params();
  options.n_ctx = (uint32_t)(shape.length * sequence_count);
  options.n_batch = (uint32_t)shape.length;
  options.n_seq_max = (uint32_t)sequence_count;
  options.n_ubatch = (uint32_t)shape.chunk;
  options.n_threads = options.n_threads_batch = thread_count;
  options.flash_attn_type = LLAMA_FLASH_ATTN_TYPE_ENABLED;
  options.type_k = options.type_v = GGML_TYPE_F16;
  llama_free(context);
  context = llama_init_from_model(model, options);
  require(context != NULL, "make a context");
}

void side_tune(int tokens) { (void)tokens; }

void side_rewind(int position) {
  for (int i = 0; i < sequence_count; ++i) {
    llama_memory_seq_rm(llama_get_memory(context), i, position, -1);
  }
}

static void add_tokens(int sequence, const int32_t* tokens, int count) {
  const int first = llama_memory_seq_pos_max(llama_get_memory(context), sequence) + 1;
  for (int i = 0; i < count; ++i) {
    const int place = batch.n_tokens++;
    batch.token[place] = tokens[i];
    batch.pos[place] = first + i;
    batch.n_seq_id[place] = 1;
    batch.seq_id[place][0] = sequence;
    batch.logits[place] = (int8_t)(i + 1 == count);
  }
}

static const float* run_batch(void) {
  require(llama_decode(context, batch) == 0, "decode");
  batch.n_tokens = 0;
  return llama_get_logits_ith(context, -1);
}

const float* side_feed(const int32_t* tokens, int count) {
  const float* logits = NULL;
  for (int i = 0; i < sequence_count; ++i) {
    add_tokens(i, tokens, count);
    logits = run_batch();
  }
  return logits;
}

void side_step(int32_t token) {
  for (int i = 0; i < sequence_count; ++i) {
    add_tokens(i, &token, 1);
  }
  run_batch();
}

double side_step_bytes(void) { return 0; }
