// The ops that are planned alike for every API, and what each asks of the plugin's kernel files.
//
// The SDK has the files "elements", "rope", "rotation" and "reduction", in src/gpu/kernels. A
// plugin's file of the same name takes the place of one. The first two end with the plugin's file
// "each_unit": an entry point in which every unit calls `run_unit(cube, unit)`. The names
// "language" and "quantize_rule" are the SDK's too.
//
// The SDK also has the kernels of the profiles `hybrid` and `vision`, which rest on two more files
// of the plugin:
//
//   "lane_groups"     defines TN_MERGE_LANES(Type, value, merge, lanes) for float and tn_long. It
//                     gives each of so many neighbouring units the merge of all their values
//   "shared_memory"   follows a struct `Shared`. It defines `tn_shared`, the cube's one such
//                     struct, and the barrier `tn_meet()`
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

/// What ROPE's own kernel shares with a matmul that ends in one.
struct Rotation {
  Rotation(const Request& request, const Node& rope)
      : head_size(rope.integer(TENON_ATTRIBUTE_HEAD_SIZE)),
        pairs(request.values[rope.inputs[2]].size(0).factor),
        interleaved(rope.integer(TENON_ATTRIBUTE_INTERLEAVED) != 0) {}

  int64_t head_size;
  int64_t pairs;
  bool interleaved;
};

/// Includes the file "rotation", and defines `float name(row, pair)`.
void define_angle(Source& source, const Node& rope, const std::string& name);

/// A RowForm. A lane group of LANES neighbouring units shares each of a.rows rows. LANES is a
/// macro, and a power of two. The file "reduce" has what `define_reduction` gives, and the file
/// "normalize" what `define_row_pass` gives.
Strategies lane_group_strategies(const Plan& plan, const RowForm& form);

/// A MAP, then a reduction, a norm or softmax, and then a MAP. Each may be absent. Kernels read
/// each row of a.length values in runs of WIDTH, a macro that divides it.
struct RowPass {
  const Node* before = nullptr;
  int32_t value = kNone;  // the anchor's input
  const Node* anchor = nullptr;
  const Node* after = nullptr;

  static RowPass of(const RowForm& form) {
    return {form.before, form.anchor->inputs[0], form.anchor, form.after};
  }
  /// Whether `before` or the anchor has an output in memory.
  bool stores(const Plan& plan) const;
};

/// For a REDUCE or a SCAN. Defines REDUCTION (a TenonReduction), the type tn_term of the values,
/// IS_REAL (0 or 1), and the tn_terms LOWEST and HIGHEST.
void define_terms(Source& source, const Node& node);

/// Defines those terms, and these two. The file "reduction" has the arithmetic between them.
///
///   void take_run(row, column, tn_term values[WIDTH])    once for each run
///   void finish_row(row, result)                         a tn_term, or for ARG kinds a tn_index
void define_reduction(Source& source, const RowPass& pass, int width);

/// Defines ROW_OP (0, OP_RMS_NORM, OP_LAYER_NORM or OP_SOFTMAX), a.epsilon for a norm, and:
///
///   void load_run(row, column, float values[WIDTH])      the anchor's input; it stores nothing
///   void finish_run(row, column, float shift, float scale, bool stores, float values[WIDTH])
///
/// finish_run gives the anchor's output: (x - shift) * scale and then any weight and bias, or for
/// softmax exp(x - shift) * scale. If `stores`, it writes every operand that the pass computes. So
/// a row's last load_run comes before its first finish_run. Returns WIDTH: `widest`, or else 1.
int define_row_pass(Source& source, const RowPass& pass, int widest);

/// The same pass in steps, for a kernel that holds a row in registers and so reads it only once:
///
///   void read_run(row, column, bool stores, float values[WIDTH])   stores the first MAP's operands
///   void apply_affine(column, float values[WIDTH])                 the weight and the bias
///   void write_run(row, column, float values[WIDTH])               takes the anchor's output
void define_row_steps(Source& source, const RowPass& pass, int width);

/// Declines unless the first MAP's outputs may be stored before the second's inputs are loaded, as
/// take_run and read_run do.
void check_early_stores(const Plan& plan, const RowForm& form);

/// QUANTIZE. In the file "quantize", a lane group of LANES units writes each of a.blocks blocks, of
/// a.block_size values in a.code_bytes bytes of codes. Unless HAS_BLOCK_SCALES, no peak is needed.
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

/// In the file "heads", a lane group of LANES units has each of a.heads heads of each of a.tokens
/// tokens. The heads of all chains are counted through. A head has HEAD_SIZE columns, of which
/// a.pairs pairs turn. The file "rotation" is included.
///
///   void load_column(token, head, column, float loaded[2])    the value, and the norm's weight
///   float epsilon_of(head), bool turns(head), float angle_of(token, pair)
///   tn_long target_of(token, head)                            the row of the SCATTER, if any
///   void store_column(token, head, tn_long target, column, float normed, float turned)
Strategies heads_strategies(const Plan& plan, const HeadsForm& form);

/// In the file "top_k", a lane group of LANES units shares each of a.rows rows, of a.length values,
/// and finds a.count of them. Unless HELD is 0, a unit has at most so many values. With SOFTMAX,
/// a.count is at most LANES.
///
///   float load_x(row, int column)
///   void store_place(row, int place, float value, int column, float weight)
Strategies top_k_strategies(const Plan& plan, const TopKForm& form);

/// SORT and SCAN, in the files "merge_sort" and "scan".
Strategies ordering_strategies(const Plan& plan, const Node& node);

// Both recurrences have a.tokens and these. A slot that does not exist is -1.
//
//   tn_index source_of(sequence), target_of(sequence)

/// CAUSAL_CONVOLUTION. In the file "causal_convolution", the grid has a unit for each of a.count
/// items: a channel of a.channels, in a span of a.span tokens of a sequence. It computes AT_ONCE
/// tokens together, and has TAPS, a.dilation and:
///
///   float load_x(sequence, token, channel), load_weight(channel, tap)
///   float load_state(slot, row, channel)
///   void store_y(sequence, token, channel, float value)    also runs the form's MAP
///   void store_state(slot, row, channel, float value)
Strategies causal_convolution_strategies(const Plan& plan, const EpilogueForm& form);

/// Statements that take one element of each anchor's result through the form's MAP, and store all
/// that is an operand. `results` are expressions.
std::string finish_element(Source& source, const EpilogueForm& form, const Coordinates& at,
                           const std::vector<std::string>& results);

/// LINEAR_ATTENTION, token by token. In the file "linear_attention", a lane group of LANES units
/// has each row of state, and a.head_cubes cubes have a head. A cube loads STAGE_TOKENS tokens at a
/// time. It has what `define_linear_attention` gives.
Strategies stepwise_strategies(const Plan& plan, const Node& node);

/// A sequence's state has a.value_size rows in each of a.heads heads. A row's KEY_SIZE columns move
/// in runs of WIDTH, and a run past its end reads as zeros. CORRECTS is 1 if there is a beta.
/// Returns the coordinates in q and k of the `sequence`, `token` and `head` that these take.
///
///   void load_query(sequence, token, head, int column, float values[WIDTH]), and load_key likewise
///   float load_value(sequence, token, head, row)
///   float load_log_decay(sequence, token, head), and load_beta likewise
///   void store_y(sequence, token, head, row, float value)
///   void load_state(slot, head, row, int column, float values[WIDTH]), and store_state likewise
Coordinates define_linear_attention(Source& source, const Node& node, int width);

/// PROGRAM, for a Target's `program_strategies`. The emitted statements take the place of the word
/// TN_PROGRAM in the file "program". That has `cube_number()` and, outside GLSL, an array
/// `tn_shared` of at least SHARED_BYTES, a macro. `plane_width` is as in ProgramTarget.
Strategies emitted_strategies(const Plan& plan, const Node& program, int64_t plane_width);

}  // namespace tenon::sdk::gpu
