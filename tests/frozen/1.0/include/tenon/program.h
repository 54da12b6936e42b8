/* A kernel of the caller's own, as a node of a graph: written in the IR of abi/program.h, or in one
 * device's language. */
#ifndef TENON_PROGRAM_H
#define TENON_PROGRAM_H

#include "tenon/abi/program.h"
#include "tenon/tenon.h"

/* A state that the program updates in place, or if that is -1 a new value, which holds anything
 * until the program writes it. */
typedef struct TenonProgramOutput {
  uint32_t size;
  TenonValueId state;
  TenonType type;
  uint32_t rank;
  const TenonDim* shape;
} TenonProgramOutput;

/* The code sees each input and output as a dense buffer, and names a symbol by the `symbol` of its
 * TenonDim. Like any kernel, it must stay inside its buffers. */
typedef struct TenonProgram {
  uint32_t size;
  uint32_t needs_device_scope;
  const char* name; /* for errors and plans */
  const TenonExpression* code;
  TenonDim count;
  uint32_t cube_size; /* these three as in abi/program.h: 0 leaves one to the plugin */
  uint32_t items;
  uint32_t vector_width;
  uint32_t input_count;
  const TenonValueId* inputs;
  const TenonProgramOutput* outputs;
  uint32_t output_count;
  uint32_t output_stride;
  /* Instead of `code`. TENON_IR_NATIVE says what its body sees; `symbol0` is the first symbol that
   * the graph declared. */
  const TenonSource* source;
  uint64_t source_features; /* the TENON_FEATURE_ bits that it needs */
} TenonProgram;

/* Verifies the program, and fills `results` with a value for each output. A device that lacks a
 * feature which the program needs declines it when the graph is compiled. */
TENON_EXPORT TenonStatus tenon_graph_program(TenonGraph* graph, const TenonProgram* program,
                                             TenonValueId* results);

/* Builds what a ray query searches, from an f32[count, 3, 3] of triangles. The result is an i64[1]
 * that holds the scene's address, and keeps the scene alive. It waits. */
TENON_EXPORT TenonStatus tenon_scene_create(const TenonTensor* triangles, TenonTensor** scene);

#endif
