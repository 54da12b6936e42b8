/* What a runtime does to be timed by contender.c. Each function ends the process if it fails. */
#ifndef TENON_BENCH_SIDE_H
#define TENON_BENCH_SIDE_H

#include <stdbool.h>
#include <stdint.h>

enum { kMostSequences = 256 };

typedef struct SideModel {
  const char* path;
  const char* device;
  int threads;
  bool split;      /* a part of the model may be on the CPU */
  int cpu_experts; /* the layers whose experts are, where the runtime needs to be told */
} SideModel;

typedef struct SideSession {
  int length;    /* of the context, in tokens */
  int chunk;     /* the most tokens in one run */
  int sequences; /* that a step decodes together */
  bool int8;     /* allows 8-bit activations, where the runtime has the choice */
} SideSession;

/* Returns the size of the vocabulary. */
int side_open(SideModel source);
/* Replaces the session. Its cache is f16. */
void side_begin(SideSession shape);
/* Tunes runs of so many tokens, if the runtime can. */
void side_tune(int tokens);
void side_rewind(int position);
/* Appends tokens to every sequence, and returns the last one's logits, on the host. */
const float* side_feed(const int32_t* tokens, int count);
/* Appends a token of its own to every sequence, and waits. */
void side_step(const int32_t* tokens);
/* The bytes that a step reads at this position, or 0 if the runtime does not tell. */
double side_step_bytes(void);

#endif
