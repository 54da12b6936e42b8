/* Programs: whole kernels in the kernel IR.
 *
 * A program runs as a grid of cubes (workgroups), each of the same number of units (threads). A
 * plane (a warp or subgroup) is a run of neighbouring units of a cube. It is a TenonExpression with
 * no results, whose instructions are those of ir.h, but for INPUT, COORDINATE and the loads, and
 * those below. They run in order, and a result is visible until the end of its block.
 */
#ifndef TENON_ABI_PROGRAM_H
#define TENON_ABI_PROGRAM_H

#include "tenon/abi/request.h"

/* inputs... -> outputs...: runs the node's `expression`. Its operands are plain. It may read them
 * all, and write the outputs, which keep whatever it does not write. */
enum { TENON_OP_PROGRAM = 13 };

enum {
  /* The number of elements to cover: COUNT, times symbol number COUNT_SYMBOL - 1 unless that is 0.
   */
  TENON_ATTRIBUTE_COUNT = 8,
  TENON_ATTRIBUTE_COUNT_SYMBOL = 9,
  /* The schedule. What is 0 is left to the plugin, with the defaults 64, 1 and 1. A cube covers the
   * product of the three, and the grid has as many cubes as cover the count, and at least one. */
  TENON_ATTRIBUTE_CUBE_SIZE = 10,    /* a power of two from 1 to 1,024 */
  TENON_ATTRIBUTE_ITEMS = 11,        /* 1, 2, 4 or 8 */
  TENON_ATTRIBUTE_VECTOR_WIDTH = 12, /* 1, 2 or 4 neighbouring elements in an item */
  /* Not 0 if the program depends on the second half of the Device scope's promise. */
  TENON_ATTRIBUTE_NEEDS_DEVICE_SCOPE = 13
};

/* Each scope is a minimum: a backend may use a wider one. */
typedef uint32_t TenonScope;
enum {
  TENON_SCOPE_UNIT = 1,  /* promises nothing */
  TENON_SCOPE_PLANE = 2, /* its units meet, and see each other's earlier writes */
  TENON_SCOPE_CUBE = 3,  /* the same */
  /* Cube's promise. With TENON_FEATURE_DEVICE_MEMORY_SCOPE, also a release and an acquire: if cube
   * A syncs and then writes an atomic, and cube B reads that value and then syncs, B sees A's
   * earlier writes. It is not a barrier across cubes. */
  TENON_SCOPE_DEVICE = 4
};

/* An instruction that gives nothing has the type NONE. Those marked (u) stand only where all units
 * of a cube go the same way. An index is an I32 or an I64 inside its memory. */
enum {
  TENON_IR_UNIT = 100,        /* I32: the unit's number in its cube */
  TENON_IR_CUBE = 101,        /* I64: the cube's number in the grid */
  TENON_IR_CUBE_SIZE = 102,   /* I32 */
  TENON_IR_CUBE_COUNT = 103,  /* I64 */
  TENON_IR_PLANE_WIDTH = 104, /* I32: a power of two, at most 64 and at most the cube's size */

  /* Memory, whose `type` is that of its elements. These stand outside all blocks. */
  TENON_IR_BUFFER = 110, /* the node's input `immediate`, or output, counted on from the inputs */
  TENON_IR_SHARED = 111, /* `immediate` elements for each cube, which start as anything */
  TENON_IR_LOCAL = 112,  /* `immediate` elements of a compute type for each unit; zeros at first */

  TENON_IR_LOAD = 120,  /* the element at offset b of memory a, widened */
  TENON_IR_STORE = 121, /* c to offset b of memory a */
  /* All of the LOCAL c, which has 2 or 4 elements, from or to offset b, a multiple of that length.
   */
  TENON_IR_LOAD_VECTOR = 122,
  TENON_IR_STORE_VECTOR = 123,

  /* On the I32 at offset b of an output or a SHARED a, with the I32 c. Each gives the old value,
   * and orders nothing else. They need TENON_FEATURE_ATOMICS. */
  TENON_IR_ATOMIC_ADD = 130,
  TENON_IR_ATOMIC_MAXIMUM = 131,
  TENON_IR_ATOMIC_EXCHANGE = 132,

  /* Blocks, each closed by an END. */
  TENON_IR_IF = 140,   /* a is a BOOL */
  TENON_IR_ELSE = 141, /* parts an IF's block */
  TENON_IR_LOOP = 142, /* gives a, a + c and so on while that is below b; c is positive */
  TENON_IR_EACH = 143, /* I64: gives each element of the count that falls to this unit */
  TENON_IR_END = 144,

  TENON_IR_SYNC = 150, /* (u) at the TenonScope `immediate`. No memory access moves across it */
  /* Makes the unit's writes to shared memory visible to the device's copy engine, if it has one. No
   * unit waits. */
  TENON_IR_ASYNC_FENCE = 151,

  /* (u) Across a plane, on F32 or I32. They need no feature: a device without planes has its own
   * way to give the same results. */
  TENON_IR_PLANE_SUM = 160, /* the same bits in each unit */
  TENON_IR_PLANE_MAXIMUM = 161,
  TENON_IR_PLANE_SHUFFLE = 162, /* a, from the plane's unit number b (I32) modulo its width */
  TENON_IR_PLANE_BALLOT = 163,  /* I64: bit i is the BOOL a of the plane's unit i */

  /* A product that each plane keeps, in a shape that the device lists. It needs
   * TENON_FEATURE_COOPERATIVE_MATRIX, and a cube of whole planes. An offset, and a stride from row
   * to row, are the same in all units of a plane, and start each row at a multiple of 16 bytes. */
  /* F32 [m, n], zeros at first, outside all blocks. `immediate` is m | n << 16 | k << 32. */
  TENON_IR_MATRIX = 170,
  /* A tile of memory a, at offset b with the stride c. Its type is the memory's. */
  TENON_IR_TILE = 171,
  /* (u) Adds the tile b [m, k] times the transpose of the tile c [n, k] to the matrix a. */
  TENON_IR_MATRIX_MULTIPLY = 172,
  TENON_IR_MATRIX_STORE = 173, /* (u) the matrix a to the F32 tile b */

  /* I32: the number of the nearest triangle that a ray hits in the scene whose address is the I64
   * a, or -1. The LOCAL b has eight F32: the ray's origin, its direction, and the least and
   * greatest multiple of the direction that count. A hit lowers the last to its own. Both faces of
   * a triangle are hit. It needs TENON_FEATURE_RAY_QUERY. */
  TENON_IR_RAY_QUERY = 180,

  /* The body of the node's `source`, which needs the TENON_FEATURE_ bits `immediate`. It is its
   * program's only instruction. The body sees `operand0` and so on (for the inputs, and then the
   * outputs, each the address of element 0), and the 64-bit integers `count`, `cube`, `cube_count`,
   * `symbol0` and so on. The grid may be folded, so `cube` stands for the language's own number. */
  TENON_IR_NATIVE = 190
};

#endif
