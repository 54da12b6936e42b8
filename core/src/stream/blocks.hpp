// Sorts a segment's interleaved ops into blocks, each of which is fused by itself.
#pragma once

#include "stream/segment.hpp"
#include "support/fusion_log.hpp"

namespace tenon::core {

/// Returns each op's block, numbered from 0. An op joins the open blocks whose tensors it touches,
/// and so merges them. One that touches none opens a block, and if `most_open` are open, one of
/// them must close: what reads it later is split from it. A beam search picks the closings that
/// lose least.
std::vector<int32_t> find_blocks(const Segment& segment, int64_t most_open, const FusionLog& log);

}  // namespace tenon::core
