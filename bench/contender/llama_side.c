/* llama.cpp, with every layer on the device and flash attention on. bench/language_models.py
 * compiles this against the peer's own headers. */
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

/* As --n-cpu-moe with --no-mmap, which lets the GPU fetch experts from pinned memory. */
static void keep_experts_on_cpu(struct llama_model_params* options, int layers) {
  enum { kMostLayers = 256 };
  static char patterns[kMostLayers][48];
  static struct llama_model_tensor_buft_override overrides[kMostLayers + 1];
  require(layers <= kMostLayers, "place so many layers");
  for (int i = 0; i < layers; ++i) {
    snprintf(patterns[i], sizeof patterns[i], "blk\\.%d\\.ffn_.*_exps", i);
    overrides[i].pattern = patterns[i];
    overrides[i].buft = ggml_backend_cpu_buffer_type();
  }
  options->tensor_buft_overrides = overrides;
#ifdef HAS_LOAD_MODE
  options->load_mode = LLAMA_LOAD_MODE_NONE;
#else
  options->use_mmap = false;
#endif
}

int side_open(SideModel source) {
  llama_log_set(log_errors, NULL);
  llama_backend_init();
  const bool on_cpu = strcmp(source.device, "cpu") == 0;
  require(on_cpu || llama_supports_gpu_offload(), "find a GPU");
  struct llama_model_params options = llama_model_default_params();
  options.n_gpu_layers = on_cpu ? 0 : 999;
  /* With a GPU in its list, it would send long prompts there. */
  static ggml_backend_dev_t no_devices[] = {NULL};
  options.devices = on_cpu ? no_devices : NULL;
  if (source.cpu_experts > 0) {
    keep_experts_on_cpu(&options, source.cpu_experts);
  }
  model = llama_model_load_from_file(source.path, options);
  require(model != NULL, "load the model");
  thread_count = source.threads;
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
  options.swa_full = false; /* as in its own programs */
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

void side_step(const int32_t* tokens) {
  for (int i = 0; i < sequence_count; ++i) {
    add_tokens(i, tokens + i, 1);
  }
  run_batch();
}

double side_step_bytes(void) { return 0; }
