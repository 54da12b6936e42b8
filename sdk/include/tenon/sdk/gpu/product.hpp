// What matmul kernels share: a form's sizes, its left side, its weights and its epilogues.
//
// A kernel computes *jobs*. A job is two sums for each left row, against two rows of weights, its
// *sides*: the same column of two products such as gate and up, the two columns that RoPE turns
// together, or else two neighbouring columns. So one unit can finish a job, whatever the form.
#pragma once

#include "tenon/sdk/gpu/kernels.hpp"

namespace tenon::sdk::gpu {

/// A MatmulForm with its sizes. Batches that share their weights are folded into the rows.
class Product {
 public:
  Product(const Plan& plan, MatmulForm matmul);

  /// Whether jobs can compute this form. Otherwise it runs as its parts.
  static bool fuses(const Plan& plan, const MatmulForm& form);
  static int32_t weights(const Projection& projection, int side = 0);
  /// Those of every side of every projection, each once.
  std::vector<int32_t> all_weights() const;
  /// The MAP and the norm that give the left side.
  RowPass left_pass() const {
    return {form.before, form.norm != nullptr ? form.norm->inputs[0] : form.left, form.norm};
  }
  /// Whether there is such a pass of one row, which a matmul's cubes may compute for themselves.
  bool cubes_make_left(const Plan& plan) const;
  /// Makes the left side a value in memory that no output shares, by a dispatch if it is not one.
  /// Returns that value.
  int32_t stage_left(Plan& plan) const;
  /// A cube for each batch, each tile of so many rows, and each of the tiles of `define_jobs`.
  LaunchInteger cubes(const LaunchInteger& tiles, int64_t tile_rows) const {
    return times(times(tiles, batches), divided_up(rows, tile_rows));
  }
  /// Whether tiles of this size make at least so many cubes, at the largest sizes.
  bool fills(int64_t tile_rows, int64_t tile_jobs, double wanted_cubes) const;

  MatmulForm form;
  Dim depth;
  LaunchInteger rows;  // of a batch; the left side's row r of batch b is its row b * rows + r
  LaunchInteger batches;
  int64_t most_rows = 0;
  int64_t most_batches = 1;
  int64_t most_jobs = 0;  // of all projections together
  bool folded = true;
  bool integers = false;  // I8 by I8
  /// Each cube may compute `left_pass` for itself: no output shares memory with what that reads.
  bool left_is_stable = true;
};

/// Cuts each projection into tiles of so many jobs, and returns the number of all tiles. It defines
/// PROJECTIONS, tn_term (float, or int), a.rows, a.depth, a.tiles and:
///
///   int projection_of(tile)
///   tn_index first_job(tile)               within its projection
///   tn_index jobs_of(int projection)
///   void finish_job(int projection, batch, row, job, tn_term first, tn_term second)
///
/// finish_job runs the MAP, RoPE and scatter, and stores. It takes only rows and jobs that exist.
LaunchInteger define_jobs(Source& source, const Product& product, int64_t tile_jobs);
/// After define_jobs, defines finish_job for `count` rows that lie `step` apart, with the loads of
/// all before any store. Only the first row need exist:
///
///   void finish_rows(int projection, batch, first_row, int step, job, tn_term sums[2 * count])
void define_finish_rows(Source& source, const Product& product, int count);

/// Defines `void name(batch, row, k, tn_term values[width])`, which reads `left` as `stage_left`
/// returned it. k is a multiple of `width`, and what lies past the depth is 0.
void define_left(Source& source, const Product& product, int32_t left, std::string_view name,
                 int width);
/// The same for `void name(int projection, int side, batch, job, k, tn_term values[width])`. A job
/// past the last reads the last row of weights.
void define_weights(Source& source, const Product& product, std::string_view name, int width);

/// Statements for one matrix of weights, given the coordinates of a row of it.
using WeightCode = std::function<std::string(int32_t weights, const Coordinates& row)>;

/// For a plugin's own ways to read weights: defines
/// `result name(int projection, int side, batch, job, parameters)`, which runs `code`.
void define_for_weights(Source& source, const Product& product, std::string_view result,
                        std::string_view name, std::string_view parameters, const WeightCode& code);

}  // namespace tenon::sdk::gpu
