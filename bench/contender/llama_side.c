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
  require(shape.sequences == 1, "be timed on several sequences here");
  struct llama_context_params options = llama_context_default_params();
  options.n_ctx = options.n_batch = (uint32_t)shape.length;
  options.n_ubatch = (uint32_t)shape.chunk;
  options.n_threads = options.n_threads_batch = thread_count;
  options.flash_attn_type = LLAMA_FLASH_ATTN_TYPE_ENABLED;
  options.type_k = options.type_v = GGML_TYPE_F16;
  llama_free(context);
  context = llama_init_from_model(model, options);
  require(context != NULL, "make a context");
}

void side_tune(int tokens) { (void)tokens; }

void side_rewind(int position) { llama_memory_seq_rm(llama_get_memory(context), 0, position, -1); }

const float* side_feed(const int32_t* tokens, int count) {
  require(llama_decode(context, llama_batch_get_one((llama_token*)tokens, count)) == 0, "decode");
  return llama_get_logits_ith(context, -1);
}

void side_step(int32_t token) { side_feed(&token, 1); }

double side_step_bytes(void) { return 0; }
