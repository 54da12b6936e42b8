// What the matmul kernels' planners share: a form's sizes, its left side, and its projections.
#pragma once

#include "plan/entry.hpp"
#include "plan/templates.hpp"
#include "tenon/sdk/gpu/product.hpp"

namespace tenon::cuda {

/// The threads of four warps, which share a tile.
constexpr int kWarpgroupSize = 128;

/// How a kernel gets a projection's weights: the three structs of kernels/weights.cu.
enum class Reading : uint8_t { Plain, Packed, Decoded };

/// One projection, as a kernel is to compute it.
struct Path {
  const Projection* projection = nullptr;
  Reading reading = Reading::Decoded;
  /// What the left side is rounded to. With f32 nothing is rounded, and no tensor core is used.
  TenonType factor = TENON_TYPE_F32;
};

/// The SDK's sizes of a matmul, with the ways in which these kernels can compute it. The products
/// may also be INDEXED_MATMULs: then each choice of each token is a row.
class Product : public gpu::Product {
 public:
  Product(const Plan& plan, const MatmulForm& matmul);

  /// Whether a projection's epilogue works with jobs of that span.
  bool fits_span(const Projection& projection, int span) const;
  /// The fastest path, or with `rounds` false the fastest that rounds nothing.
  Path path(const Projection& projection, bool rounds) const;
  std::vector<Path> paths(bool rounds) const;
  /// The jobs of a projection, as kernels/epilogue.cu counts them.
  LaunchInteger jobs(const Projection& projection, int span) const;
  int64_t most_jobs_of(const Projection& projection, int span) const;
  /// Whether the left side is in memory, and stays there while the products are written.
  bool left_is_operand() const;

  bool has_experts() const { return indices != kNone; }

  const Value& left;
  int32_t indices = kNone;
  int64_t experts = 1;

 private:
  const Plan& plan_;
};

/// The one stride that leads from each row to the next through all batches, if there is one.
std::optional<Dim> row_stride(const Plan& plan, int32_t index);

/// What kernels/expert_order.cu leaves.
struct ExpertOrder {
  Place places;
  Place sorted;
  Place tiles;
  LaunchInteger most_tiles;
};

/// A thread of that kernel has each expert.
constexpr int64_t kMostExperts = 1024;

ExpertOrder sort_by_expert(Plan& plan, const Product& product, int64_t tile_rows);
/// Defines `index_at(row)` and `expert_count()`. A kernel that looks at an index `early` must not
/// find that in its cache later.
void add_indices(Source& source, const Product& product, bool early);

/// The left side as aligned rows in memory, with the factors that undo their scaling, if any.
struct LeftRows {
  Place place;
  LaunchInteger pitch;
  std::optional<Place> factors{};
  std::optional<ExpertOrder> order{};
};

enum class LeftOrder : uint8_t {
  Rows,
  /// `wgmma` reads a step of 64 in order, but lane t of packed weights decodes the values 16t to
  /// 16t + 15 of it, and holds two of each 8 depths.
  Fragments,
  /// Each step of 8 rows is two runs of 512 bytes, which a warp of `mma.sync` reads as they lie.
  Lanes,
};

/// Defines `prefetch_affine(thread)`, with which a CTA brings a norm's weights and biases into L2.
void add_affine_prefetch(Source& source, const RowPass& pass, std::string_view length);
/// Adds kernels/stage.cu, which pads rows to whole steps. Experts' rows are sorted, into tiles.
LeftRows stage_rows(Plan& plan, const Product& product, TenonType factor, LeftOrder order,
                    int64_t tile_rows = 0);
/// The left operand as it is, if it has that type, and aligned rows of a multiple of 8 values.
std::optional<LeftRows> left_in_place(const Plan& plan, const Product& product, TenonType factor);
/// In place where that can be, and else staged.
LeftRows left_rows(Plan& plan, const Product& product, TenonType factor, int64_t tile_rows);
/// The tiles of those rows in a batch, or with experts the most that there may be.
LaunchInteger row_tiles(const Product& product, const LeftRows& left, int64_t tile_rows);
/// Defines left_factor and, if there are such rows, `left` and `left_pitch`.
void add_left_rows(Source& source, const std::optional<LeftRows>& left);

/// What a kernel asks of one projection's generated struct.
struct ProjectionCode {
  Path path;
  LaunchInteger shares;  // the CTAs, or tiles of columns, that it gets
  std::string members;   // any that only this kernel needs
};

/// Defines the sizes, each Projection<N>, and kernels/weights.cu and epilogue.cu. An epilogue takes
/// runs of `width` columns where it can. Returns the sum of the shares.
LaunchInteger add_projections(Source& source, const Product& product,
                              const std::vector<ProjectionCode>& projections, int span, int width);

/// Defines what join_in_memory of kernels/splits.cu needs, for so many jobs of so many rows.
void add_joined_parts(Source& source, int64_t jobs, int64_t tile_rows, int64_t splits);

/// Sizes of a path's chunks, as kernels/weights.cu has them.
int chunk_steps(const Plan& plan, const Path& path);
int slot_bytes(const Plan& plan, const Path& path);
/// At least the static shared memory that codebooks take in a kernel of few rows.
int64_t table_bytes(const Plan& plan, const Product& product);

constexpr int kFewSpan = 8;
constexpr int kTileSpan = 32;
constexpr int64_t kSliceBytes = int64_t{32} * (2 * kTileSpan + 4) * 4;

/// Shares CTAs among the projections of a few rows, so that the busiest has the least to read.
std::vector<int64_t> share_ctas(const Plan& plan, const Product& product,
                                const std::vector<Path>& paths, int64_t ctas, int64_t most_jobs);

// Each adds its candidate if it can compute the product.
void propose_few(const Plan& plan, const Product& product, Strategies& strategies);
/// Goes first where it pays.
void propose_held(const Plan& plan, const Product& product, Strategies& strategies);
/// Goes first.
void propose_narrow(const Plan& plan, const Product& product, Strategies& strategies);
void propose_hopper(const Plan& plan, const Product& product, Strategies& strategies);
void propose_many(const Plan& plan, const Product& product, Strategies& strategies);
/// Goes first where it pays.
void propose_widened(const Plan& plan, const Product& product, Strategies& strategies);
void propose_exact(const Plan& plan, const Product& product, Strategies& strategies);

/// Whether all paths take the same left side, rounded for tensor cores.
bool round_alike(const std::vector<Path>& paths);

}  // namespace tenon::cuda
