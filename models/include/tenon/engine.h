/* The engine: it turns requests into answers, several at a time. docs/generation.md lists what a
 * request may hold.
 *
 * The rules at the top of tenon.h hold here too. An engine belongs with its context, but any thread
 * may submit, cancel, wake and ask for its info, and so may a sink.
 */
#ifndef TENON_ENGINE_H
#define TENON_ENGINE_H

#include "tenon/models.h"

typedef struct TenonEngine TenonEngine;

typedef uint32_t TenonUpdateKind;
enum {
  TENON_UPDATE_TOKEN = 1,     /* a token was picked; what it spells follows, perhaps much later */
  TENON_UPDATE_TEXT = 2,      /* more of the answer, in whole characters */
  TENON_UPDATE_REASONING = 3, /* more of the reasoning */
  TENON_UPDATE_TOOL_CALL = 4, /* a whole call: `text` is the JSON object of its arguments */
  /* A request's last update. After a conversation, `text` is the assistant's message as JSON, ready
   * to be appended to it. After a failure it is the cause. */
  TENON_UPDATE_END = 5,
  TENON_UPDATE_EMBEDDING = 6 /* the result of a request that has `embed` */
};

typedef uint32_t TenonEndReason;
enum {
  TENON_END_COMPLETE = 1,   /* the model ended its text */
  TENON_END_TOOL_CALLS = 2, /* the same, after it called a tool */
  TENON_END_STOP = 3,       /* at a stop string, which is not part of the answer */
  TENON_END_LENGTH = 4,     /* after `max_tokens` */
  TENON_END_CONTEXT = 5,    /* the context is full */
  TENON_END_CANCELLED = 6,
  TENON_END_FAILED = 7 /* other requests go on */
};

typedef struct TenonScoredToken {
  int32_t token;
  float log_probability;
} TenonScoredToken;

/* Its pointers are valid during the sink's call. No text is NULL. */
typedef struct TenonUpdate {
  uint32_t size;
  TenonUpdateKind kind;
  uint64_t request;
  const char* text;
  uint64_t text_bytes;
  const char* tool_name;
  const char* call_id;
  /* Without `logprobs` in the request, the log probability is NaN and there is no alternative. */
  TenonScoredToken token;
  const TenonScoredToken* alternatives;
  uint32_t alternative_count;
  TenonEndReason reason;
  /* These are set in every update. */
  int64_t prompt_tokens;
  int64_t cached_tokens;    /* those of the prompt that were not computed again */
  int64_t generated_tokens; /* so far, with the token that ends the text */
  int64_t dropped_messages; /* the oldest ones after the system message, under `drop_turns` */
  uint64_t seed;
  uint64_t tag; /* what the request was submitted with, or 0 */
  /* An embedding's values, as many as the model's width. Other updates have none. */
  const float* embedding;
  uint64_t embedding_count;
} TenonUpdate;

/* It is as of the end of the latest step, except that `waiting` includes later requests. */
typedef struct TenonEngineInfo {
  uint32_t size;
  /* TENON_OK, or TENON_DEVICE_FAILED: then all requests have failed, and new ones are refused. */
  TenonStatus health;
  int64_t sequences; /* the most requests that run at once */
  int64_t running;
  int64_t waiting;
  int64_t page_tokens; /* the tokens that one page of the cache holds */
  int64_t pages;
  int64_t used_pages;   /* by running requests */
  int64_t cached_pages; /* kept for later prompts, until a request needs the room */
  /* The rest count from the engine's start. */
  int64_t steps;
  int64_t prompt_tokens;
  int64_t cached_tokens; /* those of the prompts that were not computed again */
  int64_t generated_tokens;
  int64_t preemptions; /* a running request gave up its pages, to be computed again later */
} TenonEngineInfo;

typedef void (*TenonUpdateSink)(void* user, const TenonUpdate* update);

/* "complete", "tool_calls" and so on; "" for any other number. */
TENON_EXPORT const char* tenon_end_reason_name(TenonEndReason reason);

/* `options` may be NULL. As many requests run at once as it has sequences and room in its cache
 * for, and the others wait in order. The engine needs none of the three handles afterwards. */
TENON_EXPORT TenonStatus tenon_engine_create(TenonContext* context, const TenonModel* model,
                                             const TenonTokenizer* tokenizer,
                                             const TenonSessionOptions* options,
                                             TenonEngine** engine);
/* Requests that have not ended get no more updates. */
TENON_EXPORT void tenon_engine_release(TenonEngine* engine);
TENON_EXPORT int64_t tenon_engine_context_length(const TenonEngine* engine);
TENON_EXPORT TenonStatus tenon_engine_info(const TenonEngine* engine, TenonEngineInfo* info);
/* Compiles and tunes the plans of all sizes of run, which a request would otherwise wait for. */
TENON_EXPORT TenonStatus tenon_engine_warm_up(TenonEngine* engine);
/* As tenon_session_tune, for a run of one request. An engine's plans are not quite a session's. */
TENON_EXPORT TenonStatus tenon_engine_tune(TenonEngine* engine, int64_t tokens,
                                           TenonTuningSink sink, void* user);

/* Checks a request, which is a JSON object, renders its prompt and compiles its constraint. None of
 * that holds up a step on another thread. Requests are numbered from 1. */
TENON_EXPORT TenonStatus tenon_engine_submit(TenonEngine* engine, const char* json, uint64_t bytes,
                                             uint64_t* request);
/* The same, and each update carries `tag`. Another thread's step may give a request's first updates
 * before this call has returned its number. */
TENON_EXPORT TenonStatus tenon_engine_submit_tagged(TenonEngine* engine, const char* json,
                                                    uint64_t bytes, uint64_t tag,
                                                    uint64_t* request);
/* The request ends in the next step, unless it has ended. */
TENON_EXPORT TenonStatus tenon_engine_cancel(TenonEngine* engine, uint64_t request);
/* Feeds a chunk of the prompts, and gives a token to each request that is past its prompt. The
 * device may still be at work on the next step when it returns. `unfinished`, which may be NULL,
 * gets the number of requests that have not ended. If the context's watcher cancels the step, no
 * request is lost, and the next step goes on. If the device is lost, all requests end as failed,
 * and the step returns TENON_DEVICE_FAILED. */
TENON_EXPORT TenonStatus tenon_engine_step(TenonEngine* engine, TenonUpdateSink sink, void* user,
                                           uint64_t* unfinished);
/* For the thread that steps. It returns once there is a request that has not ended, once
 * tenon_engine_wake has been called since it last returned, or after `seconds`. */
TENON_EXPORT TenonStatus tenon_engine_wait(TenonEngine* engine, double seconds);
TENON_EXPORT TenonStatus tenon_engine_wake(TenonEngine* engine);

typedef uint32_t TenonPooling;
enum { TENON_POOL_LAST = 1, TENON_POOL_MEAN = 2 };

/* Both wait. If the cache is full, the youngest requests give up their pages for them.
 * The first fills [count, vocabulary] with the logits after each token. */
TENON_EXPORT TenonStatus tenon_engine_logits(TenonEngine* engine, const int32_t* tokens,
                                             uint64_t count, float* logits);
/* Fills [width] from the model's last hidden states, after its final norm. */
TENON_EXPORT TenonStatus tenon_engine_embed(TenonEngine* engine, const int32_t* tokens,
                                            uint64_t count, TenonPooling pooling, float* embedding);

#endif
