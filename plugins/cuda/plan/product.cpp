#include "plan/product.hpp"

#include <algorithm>

#include "plan/packing.hpp"
#include "plan/rows.hpp"

namespace tenon::cuda {
namespace {

constexpr int64_t kMostSize = (int64_t{1} << 31) - 4096;
/// A thread of kernels/stage.cu has a register for each.
constexpr int64_t kMostCopies = 16;

Reading reading_of(const Request& request, const Value& right) {
  if (is_packed(right)) {
    return Reading::Packed;
  }
  const bool whole_copies = request.divisor(right.size(-1)) * type_bytes(right.type) % 16 == 0;
  return !right.scheme && is_float(right.type) && whole_copies &&
                 dense_row_alignment(request, right) >= 16
             ? Reading::Plain
             : Reading::Decoded;
}

/// The 16-bit type that holds these weights, or f32. Only bf16 has the range of any scheme.
TenonType factor_of(const Value& right, Tier tier) {
  if (is_packed(right) || right.type == TENON_TYPE_F16 || is_fp8(right.type)) {
    return TENON_TYPE_F16;
  }
  return (right.scheme || right.type == TENON_TYPE_BF16) && tier >= kAmpere ? TENON_TYPE_BF16
                                                                            : TENON_TYPE_F32;
}

}  // namespace

std::optional<Dim> row_stride(const Plan& plan, int32_t index) {
  Request merged{.symbols = plan.request.symbols, .values = {plan.value(index)}, .nodes = {}};
  merge_axes(merged, {0}, plan.value(index).rank() - 1);
  const Value& value = merged.values[0];
  if (value.rank() != 2) {
    return std::nullopt;
  }
  if (plan.request.largest(value.size(0)) <= 1) {
    return Dim(round_up(plan.request.largest(value.size(1)), 16));
  }
  return value.stride(0).factor > 0 ? std::optional(value.stride(0)) : std::nullopt;
}

Product::Product(const Plan& plan, const MatmulForm& matmul)
    : gpu::Product(plan, matmul), left(plan.value(form.left)), plan_(plan) {
  if (const Node& first = *form.projections[0].products[0]; first.op == TENON_OP_INDEXED_MATMUL) {
    indices = first.inputs[2];
    experts = plan.value(first.inputs[1]).size(0).factor;
    folded = true;
    rows = launch_count(leading(left));
    most_rows = plan.largest_count(leading(left));
    batches = launch_constant(1);
    most_batches = 1;
  }
  int64_t largest = std::max(plan.largest_count(leading(left, 1)), plan.request.largest(depth));
  for (const int32_t right : all_weights()) {
    largest = std::max(largest, plan.request.largest(plan.value(right).size(-2)));
  }
  if (largest > kMostSize) {
    decline("a matmul has fewer than 2^31 rows in all its batches, columns and terms");
  }
}

bool Product::fits_span(const Projection& projection, int span) const {
  const Node* rope = projection.rope;
  if (rope == nullptr) {
    return true;
  }
  const int64_t head_size = rope->integer(TENON_ATTRIBUTE_HEAD_SIZE);
  const int64_t pairs = plan_.value(rope->inputs[2]).size(0).factor;
  if (rope->integer(TENON_ATTRIBUTE_INTERLEAVED) != 0) {
    return pairs > 0;
  }
  return 2 * pairs == head_size && pairs % span == 0;
}

Path Product::path(const Projection& projection, bool rounds) const {
  const Value& first = plan_.value(weights(projection, 0));
  const Value& second = plan_.value(weights(projection, 1));
  Path path{&projection, reading_of(plan_.request, first),
            factor_of(first, Target::of(plan_).tier)};
  if (reading_of(plan_.request, second) != path.reading || second.layout != first.layout ||
      second.type != first.type || second.scheme != first.scheme) {
    path.reading = Reading::Decoded;
    const auto narrow = [](const Value& value) {
      return value.scheme || value.type != TENON_TYPE_F32;
    };
    // bf16 would round f16 weights, which only quantized ones may be.
    const bool holds_both = narrow(first) && narrow(second) && first.type != TENON_TYPE_F16 &&
                            second.type != TENON_TYPE_F16 && Target::of(plan_).tier >= kAmpere;
    path.factor = holds_both ? TENON_TYPE_BF16 : TENON_TYPE_F32;
  }
  const bool lossless =
      !first.scheme && !second.scheme && left.type == path.factor && left_is_operand();
  if (!rounds || (plan_.request.precision == TENON_PRECISION_EXACT && !lossless)) {
    path.factor = TENON_TYPE_F32;
    path.reading = path.reading == Reading::Packed ? Reading::Decoded : path.reading;
  }
  return path;
}

std::vector<Path> Product::paths(bool rounds) const {
  std::vector<Path> all;
  for (const Projection& projection : form.projections) {
    all.push_back(path(projection, rounds));
  }
  return all;
}

LaunchInteger Product::jobs(const Projection& projection, int span) const {
  return divided_up(launch_dim(plan_.value(weights(projection)).size(-2)),
                    projection.products.size() == 2 ? span : 2 * span);
}

int64_t Product::most_jobs_of(const Projection& projection, int span) const {
  return divide_up(plan_.request.largest(plan_.value(weights(projection)).size(-2)),
                   projection.products.size() == 2 ? span : 2 * span);
}

bool Product::left_is_operand() const {
  return form.before == nullptr && form.norm == nullptr && !plan_.overwritten(form.left);
}

void add_affine_prefetch(Source& source, const RowPass& pass, std::string_view length) {
  const Plan& plan = source.plan;
  std::string prefetches;
  for (const size_t number : {1, 2}) {
    const int32_t terms = pass.anchor != nullptr ? pass.anchor->input(number) : kNone;
    if (terms != kNone) {
      prefetches +=
          text("prefetch(", address_of(source, terms), " + ", type_bytes(plan.value(terms).type),
               "ll * ", offset_of(source, terms, {"k"}), ");\n");
    }
  }
  source.function("void", "prefetch_affine", "int thread",
                  text("for (tn_index k = thread * 16; k < ", length, "; k += kThreads * 16) {\n",
                       prefetches, "}"));
}

LeftRows stage_rows(Plan& plan, const Product& product, TenonType factor, LeftOrder order,
                    int64_t tile_rows) {
  const RowPass pass = product.left_pass();
  const int64_t most_rows = plan.largest_count(leading(product.left, 1));
  const int64_t pitch = round_up(plan.request.largest(product.depth), kStepDepth);
  LeftRows staged{plan.reserve_scratch(round_up(most_rows, 8) * pitch * type_bytes(factor)),
                  launch_constant(pitch * type_bytes(factor))};
  if (factor == TENON_TYPE_F16) {
    staged.factors = plan.reserve_scratch(most_rows * int64_t{sizeof(float)});
  }

  int64_t copies = 1;
  if (product.has_experts()) {
    staged.order = sort_by_expert(plan, product, tile_rows);
    const int64_t choices = product.left.size(1).factor;
    copies = product.left.stride(1) == Dim(0) && choices <= kMostCopies ? choices : 1;
  }

  const RowTiling tiling = RowTiling::choose(plan, pass.value, most_rows <= 64 * copies ? 1 : 4);
  Source source(plan, "stage", tiling.threads());
  source.include("tensor_core");
  source.define("TN_SORTED", staged.order ? 1 : 0);
  source.constant("kCopies", copies);
  if (staged.order) {
    source.address("places", staged.order->places, Touch::Read);
    source.request.values[pass.value].shape[1].factor /= copies;
  }
  add_alias(source, "Factor", type_tag(factor));
  source.flag("kFragmentOrder", order == LeftOrder::Fragments);
  source.flag("kLaneOrder", order == LeftOrder::Lanes);
  source.address("staged", staged.place, Touch::Write);
  source.address("row_factors", staged.factors.value_or(staged.place), Touch::Write);
  source.wide("pitch", launch_constant(pitch));
  add_affine_prefetch(source, pass, "a.length");
  source.finish(add_row_class(source, pass, tiling));
  return staged;
}

std::optional<LeftRows> left_in_place(const Plan& plan, const Product& product, TenonType factor) {
  const Value& left = product.left;
  if (!product.left_is_operand() || product.has_experts() || left.type != factor || left.scheme ||
      plan.request.divisor(product.depth) % 8 != 0 ||
      dense_row_alignment(plan.request, left) < 16) {
    return std::nullopt;
  }
  const std::optional<Dim> stride = row_stride(plan, product.form.left);
  if (!stride) {
    return std::nullopt;
  }
  return LeftRows{plan.place(product.form.left),
                  launch_dim({stride->factor * type_bytes(factor), stride->symbol})};
}

LeftRows left_rows(Plan& plan, const Product& product, TenonType factor, int64_t tile_rows) {
  const std::optional<LeftRows> in_place = left_in_place(plan, product, factor);
  return in_place ? *in_place : stage_rows(plan, product, factor, LeftOrder::Rows, tile_rows);
}

LaunchInteger row_tiles(const Product& product, const LeftRows& left, int64_t tile_rows) {
  return left.order ? left.order->most_tiles : divided_up(product.rows, tile_rows);
}

void add_joined_parts(Source& source, int64_t jobs, int64_t tile_rows, int64_t splits) {
  source.define("TN_JOINS_IN_MEMORY", 1);
  source.address("parts", source.plan.reserve_scratch(jobs * splits * tile_rows * kTileSpan * 8),
                 Touch::Both);
  source.address("counters", source.plan.reserve_persistent(jobs * 4), Touch::Both);
}

void add_left_rows(Source& source, const std::optional<LeftRows>& left) {
  if (left) {
    source.address("left", left->place, Touch::Read);
    source.wide("left_pitch", left->pitch);
  }
  source.define("TN_SORTED", left && left->order ? 1 : 0);
  if (left && left->order) {
    source.address("sorted", left->order->sorted, Touch::Read);
    source.address("tiles", left->order->tiles, Touch::Read);
  }
  const std::string factor =
      left && left->factors
          ? text("global<float>(", source.address("left_factors", *left->factors, Touch::Read),
                 ")[row]")
          : "1";
  source.function("float", "left_factor", "int row", text("return ", factor, ";"));
}

int chunk_steps(const Plan& plan, const Path& path) {
  const Value& right = plan.value(Product::weights(*path.projection));
  if (path.reading == Reading::Packed) {
    return format_of(right).chunk_steps();
  }
  return path.reading == Reading::Plain && type_bytes(right.type) == 2 ? 2 : 1;
}

int slot_bytes(const Plan& plan, const Path& path) {
  if (path.reading == Reading::Packed) {
    return format_of(plan.value(Product::weights(*path.projection))).chunk_bytes() + 32;
  }
  return path.reading == Reading::Plain ? kStripRows * (256 + 16) : 0;
}

int64_t table_bytes(const Plan& plan, const Product& product) {
  int64_t bytes = 0;
  for (const int32_t index : product.all_weights()) {
    const Value& weights = plan.value(index);
    bytes += is_packed(weights) ? 4 * std::ssize(weights.scheme->decoder.table) : 0;
  }
  return bytes;
}

std::vector<int64_t> share_ctas(const Plan& plan, const Product& product,
                                const std::vector<Path>& paths, int64_t ctas, int64_t most_jobs) {
  std::vector<int64_t> jobs;
  std::vector<int64_t> shares;
  for (const Path& path : paths) {
    jobs.push_back(product.most_jobs_of(*path.projection, kFewSpan));
    shares.push_back(divide_up(jobs.back(), most_jobs));
    ctas -= shares.back();
  }
  const auto load = [&](size_t i) {
    const int64_t cost = std::max(slot_bytes(plan, paths[i]) / chunk_steps(plan, paths[i]), 1);
    return shares[i] < jobs[i] ? divide_up(jobs[i], shares[i]) * cost : 0;
  };
  // Further waves of CTAs are filled too.
  const int64_t wave = Target::of(plan).multiprocessors();
  for (ctas = ctas < 0 ? (ctas % wave + wave) % wave : ctas; ctas > 0; --ctas) {
    size_t busiest = 0;
    for (size_t i = 1; i < paths.size(); ++i) {
      busiest = load(i) > load(busiest) ? i : busiest;
    }
    shares[busiest] += load(busiest) > 0 ? 1 : 0;
  }
  return shares;
}

bool round_alike(const std::vector<Path>& paths) {
  return std::ranges::all_of(paths, [&](const Path& path) {
    return path.factor == paths[0].factor && path.factor != TENON_TYPE_F32;
  });
}

}  // namespace tenon::cuda
