// LINEAR_ATTENTION of many tokens on tensor cores, as kernels/linear_chunks.cu describes it.
#include "plan/target.hpp"
#include "tenon/sdk/gpu/kernels.hpp"

namespace tenon::cuda {
namespace {

constexpr int64_t kChunk = 32;
constexpr int64_t kTermsBytes = (2 * kChunk * kChunk + 2 * kChunk) * 4;
constexpr int64_t kWarps = 4;
constexpr int64_t kWarpRows = 16;
/// A warp has its rows of the state in registers.
constexpr int64_t kMostKeySize = 128;

void add_chunked(Plan& plan, const Node& node) {
  const Value& v = plan.value(node.inputs[2]);
  const LaunchInteger heads = launch_count(std::array{v.size(0), v.size(2)});
  const LaunchInteger chunks = divided_up(launch_dim(v.size(1)), kChunk);
  const Place terms =
      plan.reserve_scratch(plan.largest_count(std::array{v.size(0), v.size(2)}) *
                           divide_up(plan.request.largest(v.size(1)), kChunk) * kTermsBytes);
  const auto begin = [&](Source& source, Touch touch, int width) {
    source.include("tensor_core");
    source.include("linear_chunks");
    source.index("chunks", chunks);
    source.address("terms", terms, touch);
    return define_linear_attention(source, node, width);
  };

  Source first(plan, "linear_terms", kWarps * 32);
  begin(first, Touch::Write, 4);
  first.index("count", times(heads, chunks));
  first.finish(divided_up(times(heads, chunks), kWarps));

  Source scan(plan, "linear_scan", kWarps * 32);
  const Coordinates row = begin(scan, Touch::Read, 2);
  for (const size_t input : {0, 1}) {
    scan.function("long long", input == 0 ? "query_address" : "key_address",
                  "tn_index sequence, tn_index token, tn_index head",
                  text("return ", address_of(scan, node.inputs[input]), " + 4ll * ",
                       offset_of(scan, node.inputs[input], row), ";"));
  }
  const int64_t key_size = plan.value(node.inputs[0]).size(3).factor;
  const int64_t stage_bytes = 2 * kChunk * (key_size + 8 + kChunk + 8 + 1) * 4;
  const LaunchInteger parts = divided_up(launch_dim(v.size(3)), kWarps * kWarpRows);
  scan.constant("kSharedBytes", 2 * stage_bytes);
  scan.index("parts", parts);
  scan.finish(times(heads, parts), 2 * stage_bytes);
}

}  // namespace

Strategies Target::linear_attention_strategies(const Plan& planned, const Node& node) const {
  const auto is_copyable = [&](int32_t index) {
    const Value& value = planned.value(index);
    return value.type == TENON_TYPE_F32 && dense_row_alignment(planned.request, value) >= 16;
  };
  const Value& q = planned.value(node.inputs[0]);
  const int64_t key_size = q.size(3).factor;
  Strategies strategies = stepwise_strategies(planned, node);
  if (tier >= kAmpere && planned.request.precision != TENON_PRECISION_EXACT &&
      planned.request.largest(q.size(1)) > kChunk / 2 && key_size % 16 == 0 &&
      key_size <= kMostKeySize && is_copyable(node.inputs[0]) && is_copyable(node.inputs[1])) {
    strategies.insert(strategies.begin(), {{"linear_chunks"}, [&node](Plan& plan, const Schedule&) {
                                             add_chunked(plan, node);
                                           }});
  }
  return strategies;
}

}  // namespace tenon::cuda
