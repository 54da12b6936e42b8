/* Requests: the graphs of ops that a plugin is asked to compute, and its answers. */
#ifndef TENON_ABI_REQUEST_H
#define TENON_ABI_REQUEST_H

#include "tenon/abi/scheme.h"

/* An integer that is given at each launch: a multiple of `divisor` within the bounds. */
typedef struct TenonSymbol {
  uint32_t size;
  uint32_t reserved;
  int64_t minimum;
  int64_t maximum;
  int64_t divisor;
} TenonSymbol;

typedef uint32_t TenonRole;
enum {
  TENON_ROLE_ACTIVATION = 1,
  TENON_ROLE_CONSTANT = 2, /* holds the same bytes from before bind until after the last launch */
  TENON_ROLE_STATE = 3,    /* lives across launches, and may be updated in place */
  TENON_ROLE_INTERNAL = 4  /* passes between two nodes: it has a compute type, and no memory */
};

/* A tensor as a request sees it. Any size may be 0. */
typedef struct TenonValue {
  uint32_t size;
  TenonType type;
  TenonRole role;
  uint32_t rank;
  const TenonDim* shape;
  /* In elements. Those of a value that is only read may be 0 (a broadcast) or negative. Those of a
   * written one are positive, and give each element a place of its own. */
  const TenonDim* strides;
  const TenonScheme* scheme; /* NULL unless quantized */
  uint64_t layout;           /* 0, or what the packing extension chose: then strides are dense */
  /* A power of two, from the element's size to 256, that divides the byte offset of element 0. It
   * is at least 2 for quantized values, whose scales are aligned to their own type. */
  uint32_t alignment;
  /* For a written value: an operand of the same type, shape and strides whose memory it may be
   * bound to, or -1. Nothing else overlaps a written value. */
  int32_t alias;
} TenonValue;

/* Ops. "Float" is F32, F16 or BF16, mixed freely; "index" is I32 or I64. An input in brackets is
 * optional: -1, or missing from the list's end. Only the inputs marked (q) may be quantized. */
typedef uint32_t TenonOp;
enum {
  /* inputs... -> outputs..., all of one shape: the node's expression at each element. */
  TENON_OP_MAP = 1,
  /* x[..., n] -> y[..., 1], by REDUCTION. Float, F64, I32 or I64; y is an index for the two ARG
   * kinds. */
  TENON_OP_REDUCE = 2,
  /* a[..., m, k] (q), b[..., n, k] (q) -> c[..., m, n]: the sum over k of a times b. The batch
   * sizes are equal, and broadcast by stride. Floats and FP8 into a float, or I8 and I8 into I32.
   */
  TENON_OP_MATMUL = 3,
  /* table[r, ...] (q), indices[n] -> y[n, ...]. y has the table's type, or both are float. An index
   * outside 0 to r - 1 gives zeros. */
  TENON_OP_GATHER = 4,
  /* x[n, ...], indices[n] -> table[r, ...]: row i goes to row indices[i], and the other rows keep
   * their bytes. Types as for GATHER. An index out of range is skipped; the others are distinct.
   * From ABI 1.1: with FP8, and only then, a float x goes into a table of F8_E4M3. */
  TENON_OP_SCATTER = 5,
  /* x (q) -> y, a float of the same shape. */
  TENON_OP_DEQUANTIZE = 6,
  /* x, a float -> y, quantized and dense but for its rows' padding, as scheme.h has it. */
  TENON_OP_QUANTIZE = 7,
  /* x[..., n], [weight[n]] -> x / sqrt(mean(x^2) + EPSILON) * weight. Float. */
  TENON_OP_RMS_NORM = 8,
  /* x[..., n], [weight[n]], [bias[n]] -> (x - mean) / sqrt(variance + EPSILON) * weight + bias. */
  TENON_OP_LAYER_NORM = 9,
  /* x[..., n] -> softmax along n. A row of nothing but -infinity gives zeros. Float. */
  TENON_OP_SOFTMAX = 10,
  /* x[t, heads * HEAD_SIZE], positions[t] (index), frequencies[p] (F32) -> y like x. In each head,
   * pair i < p turns by the F32 product positions[t] * frequencies[i]: (u, v) becomes
   * (u cos - v sin, u sin + v cos). The pair is elements i and i + p, or 2i and 2i + 1 if
   * INTERLEAVED. Elements from 2p on are copied.
   * From ABI 1.1, behind an RMS_NORM of the same request: without a HEAD_SIZE, x is
   * [t, heads, head size]. */
  TENON_OP_ROPE = 11,
  /* q[b, t, h, d], k[b, s, g, d], v[b, s, g, e], [lengths[b]] (I32), [mask[b, h, t, s]] (float),
   * [pages[b, p]] (I32) -> y[b, t, h, e] = softmax(SCALE * q k + mask) v. Query head i uses group
   * i / (h / g). A sequence has n keys: its length clamped to 0 to s, or s. Keys from n on have no
   * effect, whatever they hold. Query i stands at n - t + i: if CAUSAL it sees no later key, and
   * with a WINDOW w > 0 no key that is w or more before it. A query that sees nothing gives zeros.
   * With pages, k and v are [any, page, g, ...], s is p * page, and key j is row j % page of page
   * pages[b, j / page], clamped to the pages that exist.
   * From ABI 1.1: with a SOFT_CAP c > 0, the score SCALE * q k becomes c * tanh(score / c) before
   * the mask is added. With SINKS, and only then, there is a seventh input, sinks[h] (float): one
   * more score in the softmax of each query of a head, whose value is zeros.
   * With FP8, and only then, k and v are F8_E4M3.
   * With RAGGED, and only then, there is an eighth input, starts[b] (I32), and the sequences share
   * the t queries: q, mask and y have a batch size of 1, and lengths and pages are required.
   * Sequence i has the queries from starts[i] to before starts[i + 1], or t for the last. Its own
   * queries, which may be none, stand at its end as above. The starts ascend from 0 to at most t;
   * any others leave y unspecified. If t equals b, sequence i has query i whatever they hold. */
  TENON_OP_ATTENTION = 12,

  /* 13 is in program.h. The ops below are from ABI 1.1. */

  /* x[..., n] (float) -> values[..., k] (float), indices[..., k] (I32): the k greatest of each row,
   * in descending order. k is a constant from 1 to n. NaN is the greatest of all, and of two equal
   * values the one with the lower index comes first. */
  TENON_OP_TOP_K = 14,
  /* a[t, j, k] (float), b[e, n, k] (q), indices[t, j] (I32) -> c[t, j, n] (float): row (t, j) of a
   * times the matrix b[indices[t, j]], as MATMUL has it. An index outside 0 to e - 1 gives zeros.
   * Only t may be symbolic. A CONSTANT b is the one exception to its role: the host may write other
   * weights there between two launches, in the queue's order. */
  TENON_OP_INDEXED_MATMUL = 15,

  /* The next two are recurrences over t. Each has a second output, an F32 state of s slots, which
   * it updates in place. Sequence i starts from slot sources[i], or from zeros if there is no such
   * slot. It ends by writing slot targets[i], if there is one, and the other slots keep their
   * bytes. A slot that one sequence writes is neither the source nor the target of another. Both
   * lists are I32. Only b, t and s may be symbolic. */

  /* x[b, t, c], weights[c, w], sources[b], targets[b] -> y[b, t, c], state[s, (w - 1) * DILATION,
   * c]. y[t] is the sum over i of weights[i] * x[t - (w - 1 - i) * DILATION], in each channel. The
   * state holds the rows that came before x, oldest first. DILATION is positive. Float. */
  TENON_OP_CAUSAL_CONVOLUTION = 16,
  /* q[b, t, g, d], k[b, t, g, d], v[b, t, h, e], log_decay[b, t, h], sources[b], targets[b],
   * [beta[b, t, h]] -> y[b, t, h, e], state[s, h, e, d]. Float. For each token, a head's state S
   * takes these steps in f32:
   *   S = exp(log_decay) * S;  u = beta * (v - S k), or v without beta;  S = S + u k^T;  y = S q
   * Head i uses the q and k of group i / (h / g), or of group i % g if INTERLEAVED. */
  TENON_OP_LINEAR_ATTENTION = 17,

  /* The next two slide a window over the 1 to 3 spatial axes of x[b, ..., channels]. Along spatial
   * axis i, a window has TAPS + i taps, and tap j of result o lies at o * stride - padding + j *
   * dilation, by the attributes STRIDE + i, PADDING + i and DILATION_OF_AXIS + i. Each of these is
   * within 2^24, and only a padding may be 0 or negative. The spatial sizes of y are the caller's
   * choice, so windows may pass x on both sides. Only those sizes and b may be symbolic. */

  /* x[b, ..., g * c], weights[g, f, taps, c], [fill[]] -> y[b, ..., g * f]: for each of g groups,
   * the sum over a window's taps, counted row by row, and over the group's channels, of x times
   * the weights. Floats into a float, or I8 and I8 into I32. Outside of x its value is 0, or else
   * `fill`, which is an I8 that only integers have. Unless the precision is EXACT, floats may be
   * transformed as in Winograd's method, whose errors follow the window's and the filter's peaks.
   */
  TENON_OP_CONVOLUTION = 18,
  /* x[b, ..., c] -> y[b, ..., c]: the REDUCTION, which is SUM or MAXIMUM, of the taps of a window
   * that lie inside x. Float. */
  TENON_OP_POOL = 19,

  /* x[..., n] -> indices[..., n] (I32): the places of a row's elements in ascending order. Equal
   * ones keep their order, and NaN is the greatest. x is a float, I32 or I64. */
  TENON_OP_SORT = 20,
  /* x[..., n], [segments[n]] (index) -> y[..., n]: the REDUCTION, which is no ARG kind, of each
   * element and those before it in its row. With segments, only those with the same segment count;
   * equal segments stand together. Types as for REDUCE. */
  TENON_OP_SCAN = 21
};

/* An empty row gives the identity, or index 0. NaN wins a maximum or minimum, and the first of
 * several winners gives the index. */
typedef uint32_t TenonReduction;
enum {
  TENON_REDUCE_SUM = 1,
  TENON_REDUCE_PRODUCT = 2,
  TENON_REDUCE_MAXIMUM = 3,
  TENON_REDUCE_MINIMUM = 4,
  TENON_REDUCE_ARG_MAXIMUM = 5,
  TENON_REDUCE_ARG_MINIMUM = 6
};

/* An absent attribute is 0. */
typedef uint32_t TenonAttributeKey;
enum {
  TENON_ATTRIBUTE_REDUCTION = 1,
  TENON_ATTRIBUTE_EPSILON = 2, /* real */
  TENON_ATTRIBUTE_HEAD_SIZE = 3,
  TENON_ATTRIBUTE_INTERLEAVED = 4,
  TENON_ATTRIBUTE_SCALE = 5, /* real */
  TENON_ATTRIBUTE_CAUSAL = 6,
  TENON_ATTRIBUTE_WINDOW = 7,
  /* 8 to 13 are in program.h. Those below are from ABI 1.1. */
  TENON_ATTRIBUTE_SOFT_CAP = 14, /* real */
  TENON_ATTRIBUTE_SINKS = 15,
  TENON_ATTRIBUTE_DILATION = 16,
  TENON_ATTRIBUTE_RAGGED = 17,
  TENON_ATTRIBUTE_FP8 = 18,
  /* Each of these four is followed by the keys for the second and the third spatial axis. */
  TENON_ATTRIBUTE_TAPS = 19,
  TENON_ATTRIBUTE_STRIDE = 22,
  TENON_ATTRIBUTE_DILATION_OF_AXIS = 25,
  TENON_ATTRIBUTE_PADDING = 28
};

typedef struct TenonAttribute {
  uint32_t size;
  TenonAttributeKey key;
  int64_t integer;
  double real;
} TenonAttribute;

/* Text in a device's own language, for a program's NATIVE instruction. */
typedef struct TenonSource {
  uint32_t size;
  uint32_t reserved;
  const char* language; /* as TenonDeviceInfo has it */
  const char* header;   /* stands before the kernel; may be NULL */
  const char* body;     /* statements of the kernel */
} TenonSource;

typedef struct TenonNode {
  uint32_t size;
  TenonOp op;
  uint32_t input_count;
  uint32_t output_count;
  const int32_t* inputs; /* indices of the request's values */
  const int32_t* outputs;
  const TenonAttribute* attributes;
  uint32_t attribute_count;
  uint32_t attribute_stride;
  const TenonExpression* expression; /* MAP and PROGRAM only */
  const TenonSource* source;         /* PROGRAM only; may be NULL */
} TenonNode;

/* Nodes stand in the order of computing. Operands come first among the values, and internal ones
 * last. A node that reads an operand which an earlier node wrote sees that result, either as stored
 * or before it was rounded. A request is valid only during the call that it is passed to. */
typedef struct TenonRequest {
  uint32_t size;
  TenonPrecision precision;
  const TenonSymbol* symbols;
  uint32_t symbol_count;
  uint32_t symbol_stride;
  const TenonValue* values;
  uint32_t value_count;
  uint32_t value_stride;
  const TenonNode* nodes;
  uint32_t node_count;
  uint32_t node_stride;
} TenonRequest;

/* One choice that a candidate leaves open. A schedule is a value for each axis. */
typedef struct TenonAxis {
  uint32_t size;
  uint32_t value_count;
  const char* name;
  const int64_t* values; /* ascending */
  int64_t default_value;
} TenonAxis;

/* One way to compute a request. It may run several kernels. */
typedef struct TenonCandidate {
  uint32_t size;
  uint32_t reserved;
  const char* id;    /* stable between runs, and unique among the request's candidates */
  uint64_t features; /* the TENON_FEATURE_ bits that it needs */
  const TenonAxis* axes;
  uint32_t axis_count;
  uint32_t axis_stride;
} TenonCandidate;

#endif
