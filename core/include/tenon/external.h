/* An application's own memory and streams. They need the plugin's tenon.external extension, which
 * the CPU and CUDA plugins have; otherwise these return TENON_DECLINED. The rules at the top of
 * tenon.h hold here too.
 *
 * An address and a stream are those of the device's own API: host memory for the CPU, which has no
 * streams; a device pointer and a cudaStream_t of the GPU's primary context for CUDA.
 */
#ifndef TENON_EXTERNAL_H
#define TENON_EXTERNAL_H

#include "tenon/tenon.h"

/* As tenon_context_create, but the work goes to the caller's stream, which must outlive the
 * context. */
TENON_EXPORT TenonStatus tenon_context_create_on_stream(TenonRuntime* runtime, const char* device,
                                                        void* stream, TenonContext** context);
TENON_EXPORT TenonStatus tenon_context_stream(const TenonContext* context, void** stream);
/* Makes the later work of `stream` wait for all that the context has been given. The host does not
 * wait. */
TENON_EXPORT TenonStatus tenon_context_signal(TenonContext* context, void* stream);

/* A tensor over dense memory of the caller's. The CPU takes any address that suits the type, and
 * CUDA a multiple of 256. Tenon cannot tell when two such tensors overlap.
 *
 * `release` may be NULL. It is called once, even if this call fails. The memory's last holder first
 * waits for the context's queue. Its holders are the tensor, its views and a stream's values of
 * them. Cached plans are holders only if `release` is NULL, so they never delay that call. */
TENON_EXPORT TenonStatus tenon_tensor_wrap(TenonContext* context, void* address, TenonType type,
                                           const int64_t* shape, uint32_t rank,
                                           void (*release)(void* user), void* user,
                                           TenonTensor** tensor);
/* It is valid as long as the tensor. */
TENON_EXPORT TenonStatus tenon_tensor_address(const TenonTensor* tensor, void** address);

#endif
