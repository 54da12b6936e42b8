/* Tenon, through its public API. */
#include <stdio.h>
#include <stdlib.h>

#include "side.h"
#include "tenon/models.h"

static TenonContext* context;
static TenonModel* model;
static TenonSession* session;
static uint32_t sequence_count;
static float* logits;
static bool split;

static void check(TenonStatus status) {
  if (status != TENON_OK) {
    fprintf(stderr, "tenon: %s\n", tenon_last_error());
    _Exit(1);
  }
}

int side_open(SideModel source) {
  split = source.split;
  char thread_setting[32];
  snprintf(thread_setting, sizeof thread_setting, "threads=%d", source.threads);
  const char* settings[] = {split ? "strict=false" : "strict=true", thread_setting};
  const TenonRuntimeOptions options = {sizeof options, 2, settings, NULL, NULL};
  TenonRuntime* runtime = NULL;
  check(tenon_runtime_create(&options, &runtime));
  check(tenon_context_create(runtime, source.device, &context));
  tenon_runtime_release(runtime);
  check(tenon_model_open(source.path, &model));
  logits = calloc((size_t)tenon_model_info(model)->vocabulary, sizeof *logits);
  return (int)tenon_model_info(model)->vocabulary;
}

void side_begin(SideSession shape) {
  sequence_count = shape.sequences < kMostSequences ? (uint32_t)shape.sequences : kMostSequences;
  const TenonPrecision precision = shape.int8 ? TENON_PRECISION_INT8 : TENON_PRECISION_MIXED;
  const TenonSessionOptions options = {.size = sizeof options,
                                       .cache_type = TENON_TYPE_F16,
                                       .context_length = shape.length,
                                       .chunk_length = shape.chunk,
                                       .precision = precision,
                                       .sequence_count = sequence_count};
  /* The old session hands its weights on, unless memory is short. */
  TenonSession* old = session;
  if (split) {
    tenon_session_release(old);
    old = NULL;
  }
  check(tenon_session_create(context, model, &options, &session));
  tenon_session_release(old);
}

void side_tune(int tokens) { check(tenon_session_tune(session, tokens, NULL, NULL)); }

void side_rewind(int position) {
  for (uint32_t i = 0; i < sequence_count; ++i) {
    check(tenon_session_select(session, i));
    check(tenon_session_rewind(session, position));
  }
}

const float* side_feed(const int32_t* tokens, int count) {
  for (uint32_t i = 0; i < sequence_count; ++i) {
    check(tenon_session_select(session, i));
    check(tenon_session_feed(session, tokens, (uint64_t)count, NULL));
  }
  check(tenon_session_logits(session, logits));
  return logits;
}

void side_step(const int32_t* tokens) {
  uint32_t sequences[kMostSequences];
  int32_t likeliest[kMostSequences];
  for (uint32_t i = 0; i < sequence_count; ++i) {
    sequences[i] = i;
  }
  check(tenon_session_step(session, sequences, tokens, sequence_count, likeliest, NULL));
}

double side_step_bytes(void) {
  TenonSessionInfo info = {.size = sizeof info};
  check(tenon_session_info(session, &info));
  return (double)(info.step_weight_bytes + info.step_cache_bytes);
}
