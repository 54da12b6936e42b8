/* The kernel IR: typed instructions in one array, each naming earlier ones by index.
 *
 * Values have one of four compute types: BOOL, I32, I64 and F32. A load widens every float type to
 * F32 and the small integers to I32. A store narrows: floats round to nearest, ties to even, and
 * integers keep their low bits. Subnormals are kept. No instruction traps.
 *
 * On a device that lists the type F64, that is a fifth compute type in a MAP. It has F32's
 * instructions but for BITCAST, with the accuracy of C's library.
 */
#ifndef TENON_ABI_IR_H
#define TENON_ABI_IR_H

#include "tenon/abi/types.h"

/* Raised when instructions are added. A plugin declines those that it does not know, and Tenon
 * sends it none that are newer than its `ir_version`. */
#define TENON_IR_VERSION 2

/* The operands are called a, b, c and d. Unless stated, they have the result's type. */
typedef uint32_t TenonOpcode;
enum {
  /* Sources. */
  TENON_IR_CONSTANT = 1,   /* `immediate`: the integer, or a float's bits */
  TENON_IR_INPUT = 2,      /* the element of input number `immediate` */
  TENON_IR_COORDINATE = 3, /* I64: the element's index along axis `immediate` */
  TENON_IR_SYMBOL = 4,     /* I64: the value of the request's symbol number `immediate` */
  TENON_IR_BLOCK_LOAD = 5, /* decoders only: the TenonType `immediate` at byte a (I32) of a block */
  TENON_IR_TABLE_LOAD = 6, /* decoders only, from version 2: I32, word a (I32) of the `table` */

  /* Conversions. */
  TENON_IR_CAST = 10,    /* from any type. F32 to integer truncates and saturates, and NaN gives 0;
                            I64 to I32 keeps the low bits; to BOOL is a != 0 */
  TENON_IR_BITCAST = 11, /* between F32 and I32 */
  TENON_IR_NARROW = 12,  /* a, as if stored as the TenonType `immediate` and loaded again */

  /* F32 only. From SQRT on, the error is at most 4e-6 of max(|result|, 1e-30), or 1e-6 absolute for
   * LOG, SIN, COS, TANH and ERF; SIN and COS hold that for |a| up to 2^20. EXP, SIGMOID and POW may
   * add 2e-7 for each unit of the result's logarithm. */
  TENON_IR_FLOOR = 20,
  TENON_IR_CEIL = 21,
  TENON_IR_ROUND = 22, /* ties to even */
  TENON_IR_SQRT = 23,
  TENON_IR_RSQRT = 24,
  TENON_IR_EXP = 25,
  TENON_IR_LOG = 26,
  TENON_IR_SIN = 27,
  TENON_IR_COS = 28,
  TENON_IR_TANH = 29,
  TENON_IR_ERF = 30,
  TENON_IR_SIGMOID = 31,
  TENON_IR_POW = 32, /* as C's powf */

  /* F32 and integers. Integers wrap. A multiply may be contracted with an add. */
  TENON_IR_NEGATE = 40,
  TENON_IR_ABS = 41,
  TENON_IR_ADD = 42,
  TENON_IR_SUBTRACT = 43,
  TENON_IR_MULTIPLY = 44,
  TENON_IR_DIVIDE = 45,    /* integers truncate; a / 0 is 0 */
  TENON_IR_REMAINDER = 46, /* has the sign of a; for integers, a % 0 is 0 */
  TENON_IR_MINIMUM = 47,   /* NaN if either is */
  TENON_IR_MAXIMUM = 48,   /* NaN if either is */

  /* Bitwise on integers; the first four are logical on BOOL. Shifts take b modulo the width. */
  TENON_IR_NOT = 50,
  TENON_IR_AND = 51,
  TENON_IR_OR = 52,
  TENON_IR_XOR = 53,
  TENON_IR_SHIFT_LEFT = 54,
  TENON_IR_SHIFT_RIGHT = 55, /* keeps the sign */

  /* BOOL, from two operands of one type. */
  TENON_IR_EQUAL = 60,
  TENON_IR_NOT_EQUAL = 61,
  TENON_IR_LESS = 62,
  TENON_IR_LESS_EQUAL = 63,

  TENON_IR_SELECT = 70 /* a (BOOL) ? b : c */
};

typedef struct TenonInstruction {
  uint32_t size;
  TenonOpcode opcode;
  TenonType type;      /* of the result */
  int32_t operands[4]; /* -1 where unused */
  uint32_t reserved;
  int64_t immediate;
} TenonInstruction;

/* A pure function of one element of each input. */
typedef struct TenonExpression {
  uint32_t size;
  uint32_t result_count;
  const int32_t* results; /* the instruction that gives each output */
  const TenonInstruction* instructions;
  uint32_t instruction_count;
  uint32_t instruction_stride;
  /* From version 2 of the IR: constants that TABLE_LOAD reads, such as a codebook. */
  const int32_t* table;
  uint64_t table_count;
} TenonExpression;

#endif
