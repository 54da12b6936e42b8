/* Lazy streams: ops on tensors are queued, fused, and run when a value is needed.
 *
 * The rules at the top of tenon.h hold here too, and a stream belongs with its context. Its ops are
 * those of graphs, but for the two that write a state. Whatever else writes a tensor of the
 * context, or waits for it, first submits what its streams have queued.
 */
#ifndef TENON_STREAM_H
#define TENON_STREAM_H

#include "tenon/tenon.h"

typedef struct TenonStream TenonStream;

typedef struct TenonStreamStatistics {
  uint32_t size;
  uint32_t reserved;
  uint64_t ops; /* queued so far; a view is no op */
  uint64_t queued_ops;
  uint64_t segments;     /* run so far */
  uint64_t hits;         /* those that found their plan in the cache */
  uint64_t explorations; /* those that searched for one; the rest ran unfused */
  uint64_t launches;
  uint64_t cached_plans;
} TenonStreamStatistics;

TENON_EXPORT TenonStatus tenon_stream_create(TenonContext* context, TenonStream** stream);
/* It drops all values, and what is still queued. */
TENON_EXPORT void tenon_stream_release(TenonStream* stream);

/* These three give a value, which the caller holds until it drops it. A mistake is an error at
 * once, and leaves the stream as it was. A tensor's value is a view: it shares the tensor's memory.
 */
TENON_EXPORT TenonStatus tenon_stream_tensor(TenonStream* stream, const TenonTensor* tensor,
                                             TenonValueId* value);
TENON_EXPORT TenonStatus tenon_stream_number(TenonStream* stream, double number,
                                             TenonValueId* value);
TENON_EXPORT TenonStatus tenon_stream_apply(TenonStream* stream, const char* op,
                                            const TenonValueId* inputs, uint32_t input_count,
                                            const TenonArgument* arguments, uint32_t argument_count,
                                            uint32_t argument_stride, TenonValueId* value);
/* A value that is dropped before its op runs need never be written. Its id may be given out again.
 */
TENON_EXPORT TenonStatus tenon_stream_drop(TenonStream* stream, TenonValueId value);
TENON_EXPORT TenonStatus tenon_stream_value_info(const TenonStream* stream, TenonValueId value,
                                                 TenonValueInfo* info);

/* Submits what is queued, and does not wait. If a value cannot be computed, say for lack of memory,
 * that is the error, and its ops stay queued until it is dropped or can be. The others run. */
TENON_EXPORT TenonStatus tenon_stream_flush(TenonStream* stream);
/* Both submit what the value needs, and make it dense and plain if it is not. Reading waits. The
 * tensor shares the value's memory. */
TENON_EXPORT TenonStatus tenon_stream_read(TenonStream* stream, TenonValueId value, void* target,
                                           uint64_t bytes);
TENON_EXPORT TenonStatus tenon_stream_evaluate(TenonStream* stream, TenonValueId value,
                                               TenonTensor** tensor);
TENON_EXPORT TenonStatus tenon_stream_statistics(const TenonStream* stream,
                                                 TenonStreamStatistics* statistics);

#endif
