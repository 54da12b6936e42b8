/* ONNX models on Tenon's public API. docs/onnx.md lists the ops.
 *
 * The rules at the top of tenon.h hold here too. A model may be used by any number of threads, and
 * a session belongs with its context.
 */
#ifndef TENON_ONNX_H
#define TENON_ONNX_H

#include "tenon/tenon.h"

typedef struct TenonOnnxModel TenonOnnxModel;
typedef struct TenonOnnxSession TenonOnnxSession;

/* An input or an output, as the file declares it. */
typedef struct TenonOnnxPort {
  uint32_t size;
  TenonType type;
  int32_t rank; /* -1 if it is not stated */
  uint32_t reserved;
  const char* name;
  const int64_t* shape;          /* -1 for a size that each run chooses */
  const char* const* size_names; /* the name of such a size, or "" */
} TenonOnnxPort;

/* The ops that can be imported, in alphabetical order; NULL past the last. */
TENON_EXPORT const char* tenon_onnx_op(uint32_t index);

/* An unsupported model is refused with all of its unsupported ops, attributes and types at once. */
TENON_EXPORT TenonStatus tenon_onnx_model_open(const char* path, TenonOnnxModel** model);
/* The same for a model in memory, which can have no external data. The bytes are copied. */
TENON_EXPORT TenonStatus tenon_onnx_model_from_bytes(const void* bytes, uint64_t count,
                                                     TenonOnnxModel** model);
/* A model with the same inputs and only these outputs, in this order. It computes nothing else. */
TENON_EXPORT TenonStatus tenon_onnx_model_with_outputs(const TenonOnnxModel* model,
                                                       const char* const* names, uint32_t count,
                                                       TenonOnnxModel** chosen);
TENON_EXPORT void tenon_onnx_model_release(TenonOnnxModel* model);
/* Both return NULL past the last. A port lives as long as the model. */
TENON_EXPORT const TenonOnnxPort* tenon_onnx_model_input(const TenonOnnxModel* model,
                                                         uint32_t index);
TENON_EXPORT const TenonOnnxPort* tenon_onnx_model_output(const TenonOnnxModel* model,
                                                          uint32_t index);
/* The absolute paths of the model's file and of its external data; NULL past the last. They live as
 * long as the model. If external data is written to while it is open, a run that has to compile
 * fails with TENON_BAD_FILE. */
TENON_EXPORT const char* tenon_onnx_model_file(const TenonOnnxModel* model, uint32_t index);

/* `options` may be NULL. The session needs neither handle afterwards. */
TENON_EXPORT TenonStatus tenon_onnx_session_create(TenonContext* context,
                                                   const TenonOnnxModel* model,
                                                   const TenonCompileOptions* options,
                                                   TenonOnnxSession** session);
TENON_EXPORT void tenon_onnx_session_release(TenonOnnxSession* session);
/* As tenon_executable_run, with tensors in the order of the ports. It waits for each value that
 * decides a shape or a branch. An index out of range is an error, so it also waits for the run
 * itself if indices depend on the inputs; tensors that the caller gave as outputs then hold no
 * result. */
TENON_EXPORT TenonStatus tenon_onnx_session_run(TenonOnnxSession* session,
                                                const TenonTensor* const* inputs,
                                                uint32_t input_count, TenonTensor** outputs,
                                                uint32_t output_count);
/* The plan of a run on these inputs. A model whose sizes depend on data runs up to its last stage,
 * and the plans of its stages are joined. `info` is valid until the next such call. */
TENON_EXPORT TenonStatus tenon_onnx_session_plan(TenonOnnxSession* session,
                                                 const TenonTensor* const* inputs,
                                                 uint32_t input_count, const TenonPlanInfo** info);
/* As tenon_executable_tune, for that plan. */
TENON_EXPORT TenonStatus tenon_onnx_session_tune(TenonOnnxSession* session,
                                                 const TenonTensor* const* inputs,
                                                 uint32_t input_count, TenonTuningSink sink,
                                                 void* user);

#endif
