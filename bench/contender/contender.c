/* Keeps a model loaded in one runtime, and times what standard input asks for:
 *
 *   contender MODEL DEVICE THREADS [int8 | split=LAYERS]
 *
 * Each line is a word with three numbers, and is answered by a line with one number. Both runtimes
 * link this same file, so their work and their clock are the same. */
#define _POSIX_C_SOURCE 200809L
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "side.h"

enum { kMostTokens = 1 << 17 };
static const char kSplit[] = "split=";

static int32_t prompt[kMostTokens];
static int vocabulary;
static int depth;
static int tokens_a_step;
static bool int8;

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

/* The count is followed by so many lines, each with one logit. */
static void print_logits(int count, int chunk) {
  side_rewind(0);
  for (int i = 0; i < count - chunk; i += chunk) {
    side_feed(prompt + i, chunk);
  }
  const float* logits = side_feed(prompt + count - chunk, chunk);
  printf("%d\n", vocabulary);
  for (int i = 0; i < vocabulary; ++i) {
    printf("%.9g\n", logits[i]);
  }
}

static double answer(const char* word, const int numbers[3]) {
  const int count = numbers[0];
  if (strcmp(word, "begin") == 0) {
    side_begin((SideSession){count, numbers[1], numbers[2], int8});
    depth = 0;
    tokens_a_step = numbers[2];
    return 0;
  }
  if (strcmp(word, "tune") == 0) {
    side_tune(count);
    return 0;
  }
  if (strcmp(word, "bytes") == 0) {
    side_rewind(count);
    return side_step_bytes();
  }
  side_rewind(depth);
  const double start = now();
  if (strcmp(word, "decode") == 0) {
    for (int i = 0; i < count; ++i) {
      /* Equal tokens would all choose the same experts. */
      side_step(prompt + (depth + i * tokens_a_step) % (kMostTokens - kMostSequences));
    }
  } else {
    side_feed(prompt + depth, count);
    depth += strcmp(word, "fill") == 0 ? count : 0;
  }
  return now() - start;
}

int main(int count, char** arguments) {
  if (count != 4 && count != 5) {
    fputs("usage: contender MODEL DEVICE THREADS [int8 | split=LAYERS]\n", stderr);
    return 2;
  }
  const char* option = count == 5 ? arguments[4] : "";
  int8 = strcmp(option, "int8") == 0;
  SideModel source = {arguments[1], arguments[2], (int)strtol(arguments[3], NULL, 10), false, 0};
  if (strncmp(option, kSplit, strlen(kSplit)) == 0) {
    source.split = true;
    source.cpu_experts = (int)strtol(option + strlen(kSplit), NULL, 10);
  }
  vocabulary = side_open(source);
  for (int i = 0; i < kMostTokens; ++i) {
    prompt[i] = (1000 + 7919 * i) % vocabulary;
  }
  char line[80];
  while (fgets(line, sizeof line, stdin) != NULL) {
    char* rest = line + strcspn(line, " ");
    *rest++ = '\0';
    int numbers[3];
    for (int i = 0; i < 3; ++i) {
      numbers[i] = (int)strtol(rest, &rest, 10);
    }
    if (strcmp(line, "logits") == 0) {
      print_logits(numbers[0], numbers[1]);
    } else {
      printf("%.9g\n", answer(line, numbers));
    }
    fflush(stdout);
  }
  return 0;
}
