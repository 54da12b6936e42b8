/* Language models on Tenon's public API: files, tokenizers and generation.
 *
 * The rules at the top of tenon.h hold here too. A model and a tokenizer may be used by any number
 * of threads; a session belongs with its context; a sampler and a text stream are used by one
 * thread at a time. A path names a GGUF file, any shard of one, or a Hugging Face folder. engine.h
 * builds whole answers on these parts.
 */
#ifndef TENON_MODELS_H
#define TENON_MODELS_H

#include "tenon/tenon.h"

typedef struct TenonModel TenonModel;
typedef struct TenonSession TenonSession;
typedef struct TenonSampler TenonSampler;
typedef struct TenonTokenizer TenonTokenizer;
typedef struct TenonTextStream TenonTextStream;

/* ---- Models: weights that are mapped, not copied. A context uploads a file's weights once ---- */

typedef struct TenonModelInfo {
  uint32_t size;
  uint32_t reserved;
  const char* architecture;
  int64_t vocabulary;
  int64_t context_length; /* the most that the model was made for */
  int64_t layers;
  uint64_t weight_bytes; /* in the files */
  int64_t width;         /* of a hidden state */
  /* A session with a longer context turns positions by other frequencies (LongRoPE), which changes
   * its logits. For most models it is `context_length`. */
  int64_t short_context_length;
} TenonModelInfo;

TENON_EXPORT TenonStatus tenon_model_open(const char* path, TenonModel** model);
TENON_EXPORT void tenon_model_release(TenonModel* model);
/* It lives as long as the model. */
TENON_EXPORT const TenonModelInfo* tenon_model_info(const TenonModel* model);
/* The absolute paths of the model's files: each shard, or all files of its folder. NULL past the
 * last. They live as long as the model. If a file of weights is written to while the model is open,
 * making a session fails with TENON_BAD_FILE; sessions that exist are not affected. */
TENON_EXPORT const char* tenon_model_file(const TenonModel* model, uint32_t index);

typedef struct TenonWriteOptions {
  uint32_t size;
  /* Nonzero gives every matrix the same type. Otherwise those that matter most get more bits. */
  uint32_t pure;
  const char* type;       /* one that tenon_written_type lists, in either case */
  const char* importance; /* a file that llama-imatrix wrote, or NULL */
} TenonWriteOptions;

/* The types that a model can be written in, such as "q4_k_m". NULL past the last. */
TENON_EXPORT const char* tenon_written_type(uint32_t index);
/* Writes the model and its tokenizer as one GGUF file. If it fails, `path` is as it was. It refuses
 * to replace one of its inputs. The context's watcher gets the stage "writing", in the source's
 * bytes. `requantized`, unless it is NULL, gets the number of matrices that were already quantized
 * and have changed their type: those carry the errors of both types. */
TENON_EXPORT TenonStatus tenon_model_write_with(TenonContext* context, const TenonModel* model,
                                                const TenonWriteOptions* options, const char* path,
                                                uint32_t* requantized);
/* The same, with a type and no other option. */
TENON_EXPORT TenonStatus tenon_model_write(TenonContext* context, const TenonModel* model,
                                           const char* type, const char* path);

/* ---- Sessions: a model on a device, with a cache for each of its sequences ---- */

typedef struct TenonSessionOptions {
  uint32_t size;
  /* F32, F16, BF16 or F8_E4M3. NONE is F32 on a CPU and for a model with f32 weights, and else F16.
   * Under F16, a layer whose keys or values could leave its range has F32. */
  TenonType cache_type;
  int64_t context_length; /* 0: the model's, but at most 4,096 */
  /* The most tokens of a sequence in one run. 0: 512, or 2,048 for one sequence of a model with
   * experts on a GPU. */
  int64_t chunk_length;
  TenonPrecision precision;
  uint32_t sequence_count; /* each with room for the context length; 0: 1 */
  /* For an engine: the tokens that its sequences' shared cache holds, at least one context's worth.
   * 0: a context for each sequence, as far as the device's memory allows. */
  int64_t cache_tokens;
} TenonSessionOptions;

typedef struct TenonSessionInfo {
  uint32_t size;
  TenonType cache_type;
  int64_t context_length;
  int64_t position;           /* the number of tokens in the cache */
  uint64_t step_weight_bytes; /* what one decoding step reads of the weights, at their file size */
  uint64_t step_cache_bytes;  /* and of the cache, at this position */
} TenonSessionInfo;

/* `options` may be NULL. The session needs neither handle afterwards. */
TENON_EXPORT TenonStatus tenon_session_create(TenonContext* context, const TenonModel* model,
                                              const TenonSessionOptions* options,
                                              TenonSession** session);
TENON_EXPORT void tenon_session_release(TenonSession* session);
TENON_EXPORT TenonStatus tenon_session_info(const TenonSession* session, TenonSessionInfo* info);
/* Chooses the sequence that the info, feeding, sampling and rewinding are of; at first it is 0.
 * Feed at least one token before the next sample. */
TENON_EXPORT TenonStatus tenon_session_select(TenonSession* session, uint32_t sequence);
/* Appends one token to each of `count` distinct sequences, of any lengths, in one run. It waits,
 * and fills those that are not NULL: `likeliest` with each one's next token, and `logits` with
 * [count, vocabulary]. */
TENON_EXPORT TenonStatus tenon_session_step(TenonSession* session, const uint32_t* sequences,
                                            const int32_t* tokens, uint32_t count,
                                            int32_t* likeliest, float* logits);
/* Appends tokens to the sequence, in chunks that the context's watcher gets as the stage "feeding";
 * those before a cancel stay. If `logits` is not NULL, it waits and fills [count, vocabulary].
 * Tokens that are out of range or do not fit are refused before any is taken. */
TENON_EXPORT TenonStatus tenon_session_feed(TenonSession* session, const int32_t* tokens,
                                            uint64_t count, float* logits);
/* Waits, and fills [vocabulary] with the logits after the last token that was fed. */
TENON_EXPORT TenonStatus tenon_session_logits(TenonSession* session, float* logits);
/* Waits, and picks the next token. With no sampler it is the likeliest, found on the device. It is
 * never one that the model's files suppress. */
TENON_EXPORT TenonStatus tenon_session_sample(TenonSession* session, TenonSampler* sampler,
                                              int32_t* token);
/* Forgets the tokens from `position` on. Feed at least one before the next sample. Where recurrent
 * or sliding layers no longer hold that position, it feeds the tokens since the latest one that
 * they do hold again, and waits. After a cancel the sequence is at `position` all the same, and its
 * next rewind, feed or step does the rest of that work. */
TENON_EXPORT TenonStatus tenon_session_rewind(TenonSession* session, int64_t position);
/* The plan of a run of so many tokens. `info` is valid until the session makes another. */
TENON_EXPORT TenonStatus tenon_session_plan(TenonSession* session, int64_t tokens,
                                            const TenonPlanInfo** info);

/* As tenon_executable_tune, for runs of so many tokens. */
TENON_EXPORT TenonStatus tenon_session_tune(TenonSession* session, int64_t tokens,
                                            TenonTuningSink sink, void* user);

/* ---- Samplers: the same seed and logits give the same tokens on any machine ---- */

typedef struct TenonSamplerOptions {
  uint32_t size;
  uint32_t top_k;     /* keeps so many of the likeliest tokens; 0: all */
  double temperature; /* 0 always picks the likeliest */
  double top_p; /* then keeps the fewest that hold this share of the probability; 0 or 1: all */
  uint64_t seed;
} TenonSamplerOptions;

TENON_EXPORT TenonStatus tenon_sampler_create(const TenonSamplerOptions* options,
                                              TenonSampler** sampler);
TENON_EXPORT void tenon_sampler_release(TenonSampler* sampler);
TENON_EXPORT TenonStatus tenon_sampler_pick(TenonSampler* sampler, const float* logits,
                                            uint64_t count, int32_t* token);

/* ---- Tokenizers ---- */

typedef struct TenonMessage {
  uint32_t size;
  uint32_t reserved;
  const char* role; /* such as "system", "user" or "assistant" */
  const char* content;
} TenonMessage;

/* Each is called once with the result, which is valid during the call. A text is UTF-8. It may
 * hold NULs, and one more follows it. */
typedef void (*TenonTokenSink)(void* user, const int32_t* tokens, uint64_t count);
typedef void (*TenonTextSink)(void* user, const char* text, uint64_t bytes);
typedef void (*TenonPromptSink)(void* user, const char* text, uint64_t bytes, const int32_t* tokens,
                                uint64_t count);

/* `path` may also name a tokenizer.json or a tokenizer.model. */
TENON_EXPORT TenonStatus tenon_tokenizer_open(const char* path, TenonTokenizer** tokenizer);
TENON_EXPORT void tenon_tokenizer_release(TenonTokenizer* tokenizer);
/* With `add_special`, the result has what the model expects around a text, such as a first token.
 */
TENON_EXPORT TenonStatus tenon_tokenizer_encode(const TenonTokenizer* tokenizer, const char* text,
                                                uint64_t bytes, uint32_t add_special,
                                                TenonTokenSink sink, void* user);
/* The text of the tokens, as transformers decodes them. Special tokens give text only with
 * `keep_special`. An id past the tokenizer's last gives none. */
TENON_EXPORT TenonStatus tenon_tokenizer_decode(const TenonTokenizer* tokenizer,
                                                const int32_t* tokens, uint64_t count,
                                                uint32_t keep_special, TenonTextSink sink,
                                                void* user);
/* A token's own bytes, which need not be UTF-8, with any space that it starts with. A special token
 * is spelled out, and an id that the tokenizer lacks has none. No NUL follows them, and they live
 * as long as the tokenizer. */
TENON_EXPORT TenonStatus tenon_tokenizer_piece(const TenonTokenizer* tokenizer, int32_t token,
                                               const char** text, uint64_t* bytes);
/* 1 if the model's files have a chat template. */
TENON_EXPORT uint32_t tenon_tokenizer_has_chat(const TenonTokenizer* tokenizer);
/* Runs the chat template, up to the start of the assistant's next turn. `json` is an object with
 * "messages", and perhaps "tools" and "arguments", which are more variables for the template.
 * Special tokens that the conversation spells stay text, unless "special_tokens" is true.
 * A template that fails on it gives TENON_INVALID_ARGUMENT, and one that does not parse gives
 * TENON_BAD_FILE; the cause has the line and the column. */
TENON_EXPORT TenonStatus tenon_tokenizer_render_chat(const TenonTokenizer* tokenizer,
                                                     const char* json, uint64_t bytes,
                                                     TenonPromptSink sink, void* user);
/* A new tokenizer, whose only chat template is this Jinja source. It is refused if it does not
 * parse. Errors call it `name`, which may be NULL. The first tokenizer may be released. */
TENON_EXPORT TenonStatus tenon_tokenizer_with_template(const TenonTokenizer* tokenizer,
                                                       const char* source, uint64_t bytes,
                                                       const char* name, TenonTokenizer** changed);
/* The tokens that tenon_tokenizer_render_chat gives for these messages. */
TENON_EXPORT TenonStatus tenon_tokenizer_encode_chat(const TenonTokenizer* tokenizer,
                                                     const TenonMessage* messages, uint32_t count,
                                                     uint32_t stride, TenonTokenSink sink,
                                                     void* user);
/* 1 for a token that ends a text or a turn. */
TENON_EXPORT uint32_t tenon_tokenizer_is_end(const TenonTokenizer* tokenizer, int32_t token);

/* A text stream turns tokens into whole characters. Special tokens give no text, and bytes that
 * form no character give U+FFFD. `text` is valid until the stream's next call. */
TENON_EXPORT TenonStatus tenon_text_stream_create(const TenonTokenizer* tokenizer,
                                                  TenonTextStream** stream);
TENON_EXPORT void tenon_text_stream_release(TenonTextStream* stream);
TENON_EXPORT TenonStatus tenon_text_stream_push(TenonTextStream* stream, int32_t token,
                                                const char** text, uint64_t* bytes);
/* Ends a character that is still open. */
TENON_EXPORT TenonStatus tenon_text_stream_flush(TenonTextStream* stream, const char** text,
                                                 uint64_t* bytes);

#endif
