// The ops that are planned alike for every API, and what each asks of the plugin's kernel file.
//
// Every kernel has UNITS, a power of two. Each function below is generated, and its parameters
// follow TN_PARAMETERS. Unless stated, numbers are of the type tn_index.
#pragma once

#include "tenon/sdk/gpu/access.hpp"

namespace tenon::sdk::gpu {

/// MAP, GATHER, SCATTER and DEQUANTIZE. In the file "elements", unit i of the grid calls
/// `compute_run(i)` if i < a.count.
Strategies element_strategies(const Plan& plan, const Node& node);

/// ROPE. In the file "rope", the grid has a unit for each of a.count items: a.head_size - a.pairs
/// for each of a.heads heads of each row. An item is a pair, or past a.pairs a column to copy.
///
///   a.interleaved                     an int
///   float load_x(row, column)
///   void store_y(row, column, float value)
///   float angle_of(row, pair)
///
/// The file "rotation" is included. It defines `void rotate_pair(float angle, float pair[2])`.
Strategies rope_strategies(const Plan& plan, const Node& node);

/// A RowForm. A lane group of LANES neighbouring units, a power of two, shares each of a.rows rows
/// of a.length values, in runs of WIDTH that divide it. LANES and WIDTH are macros.
///
/// The file "reduce" has REDUCTION (a TenonReduction), the type tn_term of the values, IS_REAL (0
/// or 1), and the tn_terms LOWEST and HIGHEST.
///
///   void take_run(row, column, tn_term values[WIDTH])    once for each run
///   void finish_row(row, result)                         a tn_term, or for ARG kinds a tn_index
///
/// The file "normalize" has what `define_row_pass` gives. A row's last load_run comes before its
/// first finish_run.
Strategies row_strategies(const Plan& plan, const RowForm& form);

/// What `value` is made by: a MAP, a norm or softmax, and a MAP. Each may be absent.
struct RowPass {
  const Node* before = nullptr;
  int32_t value = kNone;  // the anchor's input
  const Node* anchor = nullptr;
  const Node* after = nullptr;
};

/// Defines WIDTH, a.length, ROW_OP (the anchor's TenonOp, or 0), a.epsilon for a norm, and:
///
///   void load_run(row, column, float values[WIDTH])      the anchor's input; it stores nothing
///   void finish_run(row, column, float shift, float scale, bool stores, float values[WIDTH])
///
/// finish_run gives the anchor's output: (x - shift) * scale and then any weight and bias, or for
/// softmax exp(x - shift) * scale. If `stores`, it writes every operand that the pass computes.
/// Returns WIDTH, a power of two up to `widest`.
int define_row_pass(Source& source, const RowPass& pass, int widest);

/// QUANTIZE. In the file "quantize", a lane group of LANES units writes each of a.blocks blocks, of
/// a.block_size values in a.code_bytes bytes of codes.
///
///   float block_value(block, j)
///   float greater_peak(float peak, float value)    has no TN_PARAMETERS; a peak starts as 0
///   float block_step(block, float peak, bool stores)   one unit of the lane group stores the scale
///   void store_codes(block, byte, float step)
///
/// A tensor scale is found first, by two dispatches of the file "peak". Its a.cubes cubes share
/// a.count calls of `float load_element(i)`, and one unit of each calls `store_peak(cube, peak)`.
/// Division is done in integers, unless the macro TN_EXACT_DIVISION says that `/` is IEEE's.
Strategies quantize_strategies(const Plan& plan, const Node& node);

/// PROGRAM, for a Target's `program_strategies`. The emitted statements take the place of the word
/// TN_PROGRAM in the file "program". That has `cube_number()` and, outside GLSL, an array
/// `tn_shared` of at least SHARED_BYTES, a macro. `plane_width` is as in ProgramTarget.
Strategies emitted_strategies(const Plan& plan, const Node& program, int64_t plane_width);

}  // namespace tenon::sdk::gpu
