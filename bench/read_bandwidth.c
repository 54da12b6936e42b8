/* read_bandwidth THREADS: prints five samples, in bytes a second, of an f32 sum over 2 GiB by the
 * fastest of several loops. Each loop reads its thread's share as 1, 2, 4 or 8 streams at once,
 * with or without prefetching. */
#define _GNU_SOURCE
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>

enum { kSamples = 5, kMostThreads = 1024 };
static const size_t kBytes = (size_t)1 << 31;

typedef float Vector __attribute__((vector_size(32)));

typedef struct Share {
  const Vector* first;
  size_t count;
  size_t streams;
  size_t ahead; /* vectors to prefetch ahead; 0 leaves it to the hardware */
  float sum;
} Share;

static void* sum_share(void* argument) {
  Share* share = argument;
  const size_t length = share->count / share->streams;
  const size_t ahead = share->ahead;
  Vector a = {0}, b = {0}, c = {0}, d = {0};
  for (size_t at = 0; at + 4 <= length; at += 4) {
    for (const Vector* next = share->first + at; next + 4 <= share->first + share->count;
         next += length) {
      if (ahead > 0) {
        __builtin_prefetch(next + ahead);
        __builtin_prefetch(next + ahead + 2);
      }
      a += next[0];
      b += next[1];
      c += next[2];
      d += next[3];
    }
  }
  const Vector all = a + b + c + d;
  for (size_t lane = 0; lane < sizeof all / sizeof(float); ++lane) {
    share->sum += all[lane];
  }
  return NULL;
}

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

static double bytes_per_second(const float* data, size_t threads, size_t streams, size_t ahead) {
  static pthread_t running[kMostThreads];
  static Share shares[kMostThreads];
  const size_t count = kBytes / sizeof(Vector) / threads;
  const double start = now();
  for (size_t i = 0; i < threads; ++i) {
    shares[i] = (Share){(const Vector*)data + i * count, count, streams, ahead, 0};
    pthread_create(&running[i], NULL, sum_share, &shares[i]);
  }
  for (size_t i = 0; i < threads; ++i) {
    pthread_join(running[i], NULL);
  }
  return (double)kBytes / (now() - start);
}

int main(int argc, char** argv) {
  const size_t threads = argc == 2 ? strtoul(argv[1], NULL, 10) : 0;
  float* data = aligned_alloc((size_t)1 << 21, kBytes);
  if (threads == 0 || threads > kMostThreads || data == NULL) {
    fputs("usage: read_bandwidth THREADS, with 2 GiB of free memory\n", stderr);
    return 2;
  }
  madvise(data, kBytes, MADV_HUGEPAGE);
  for (size_t i = 0; i < kBytes / sizeof(float); ++i) {
    data[i] = (float)(i % 251);
  }
  for (int sample = 0; sample < kSamples; ++sample) {
    double best = 0;
    for (size_t streams = 1; streams <= 8; streams *= 2) {
      for (size_t ahead = 0; ahead <= 64; ahead += 32) {
        const double rate = bytes_per_second(data, threads, streams, ahead);
        best = rate > best ? rate : best;
      }
    }
    printf("%.0f\n", best);
  }
  free(data);
  return 0;
}
