/* Versions, statuses and element types: what the plugin ABI and the public API share.
 *
 * How the ABI grows:
 *  - A struct starts with its `size` in bytes, and gains members only at its end. A reader takes
 *    members past `size` as zero, and ignores those that it does not know. The caller sets the
 *    `size` of a struct that the callee fills; the callee writes no byte past it, and lowers it to
 *    what it wrote. Only TenonDim and TenonRegion have no size: they never grow.
 *  - An array of sized structs comes with its stride in bytes.
 *  - An enumeration is a uint32_t. Its values are explicit, and never reused.
 */
#ifndef TENON_ABI_TYPES_H
#define TENON_ABI_TYPES_H

#include <stddef.h>
#include <stdint.h>

/* A host and a plugin work together when their major versions are equal. */
#define TENON_ABI_MAJOR 1
#define TENON_ABI_MINOR 1

#define TENON_MAX_RANK 8

#ifdef __cplusplus
#define TENON_EXTERN_C extern "C"
#else
#define TENON_EXTERN_C extern
#endif
#define TENON_EXPORT TENON_EXTERN_C __attribute__((visibility("default")))

typedef uint32_t TenonStatus;
enum {
  TENON_OK = 0,
  TENON_DECLINED = 1,         /* well formed, but not something that the callee does */
  TENON_INVALID_ARGUMENT = 2, /* the caller broke a rule; nothing has changed */
  TENON_OUT_OF_MEMORY = 3,    /* nothing has changed, and the device still works */
  TENON_UNAVAILABLE = 4,      /* a driver, a library or a device is missing */
  TENON_COMPILE_FAILED = 5,
  TENON_DEVICE_FAILED = 6, /* sticky: every later call that uses the device returns it too */
  TENON_BAD_FILE = 7,
  TENON_CANCELLED = 8,
  TENON_INTERNAL = 9
};

/* How one element is stored. All types are little-endian. */
typedef uint32_t TenonType;
enum {
  TENON_TYPE_NONE = 0,
  TENON_TYPE_F32 = 1,
  TENON_TYPE_F16 = 2,
  TENON_TYPE_BF16 = 3,
  TENON_TYPE_F8_E4M3 = 4, /* OCP: no infinity, largest 448; storing saturates */
  TENON_TYPE_F8_E5M2 = 5, /* OCP: largest 57,344; storing saturates, infinities too */
  TENON_TYPE_BOOL = 6,    /* one byte; written as 0 or 1, and any other byte reads as true */
  TENON_TYPE_I8 = 7,
  TENON_TYPE_U8 = 8,
  TENON_TYPE_I16 = 9,
  TENON_TYPE_I32 = 10,
  TENON_TYPE_I64 = 11,
  /* These appear only inside a quantization scheme. */
  TENON_TYPE_I4 = 12,
  TENON_TYPE_I2 = 13,
  TENON_TYPE_F4_E2M1 = 14,
  TENON_TYPE_E8M0 = 15, /* 2 to the power of (byte - 127); 255 is NaN */
  /* Since 1.1. A device gets it only if it lists it among its `types`. */
  TENON_TYPE_F64 = 16,
  /* Since 1.1, only as the inputs and outputs of ONNX models. No graph or request has them. */
  TENON_TYPE_U16 = 17,
  TENON_TYPE_U32 = 18,
  TENON_TYPE_U64 = 19
};

/* A size or a stride: `factor`, times the value of a symbol unless `symbol` is -1. */
typedef struct TenonDim {
  int64_t factor;
  int64_t symbol;
} TenonDim;

/* The lowest precision that the caller allows. Sums are kept in f32 or wider at every level, and a
 * finite f32 value never overflows through a narrower intermediate. */
typedef uint32_t TenonPrecision;
enum {
  /* Against a 16-bit, 8-bit or quantized operand, matmul and attention may round the other one to
   * 16-bit floats (f16 or bf16), and against a quantized one to 8-bit blocks of 32 values or more.
   * Decoded values may be rounded to 16-bit floats too. Two f32 operands multiply in true f32. */
  TENON_PRECISION_MIXED = 0,
  TENON_PRECISION_EXACT = 1, /* no operand is rounded */
  /* As MIXED. Also, f32 products may use tf32, and a product of two FP8 operands may keep only 14
   * bits in each partial sum of up to 128 terms. */
  TENON_PRECISION_TF32 = 2,
  /* Since 1.1. As MIXED, but without the 8-bit blocks: a rounded operand keeps at least 16 bits, as
   * a float or as an integer under its block's scale. A host sends MIXED in its place to a plugin
   * of ABI 1.0. */
  TENON_PRECISION_HALF = 3
};

typedef uint32_t TenonLogLevel;
enum { TENON_LOG_DEBUG = 0, TENON_LOG_INFO = 1, TENON_LOG_WARNING = 2, TENON_LOG_ERROR = 3 };

#endif
