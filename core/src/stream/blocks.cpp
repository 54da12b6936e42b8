#include "stream/blocks.hpp"

#include <algorithm>
#include <cmath>

#include "fusion/cost.hpp"

namespace tenon::core {
namespace {

constexpr size_t kBeamWidth = 4;

/// What it saves to compute a value in the launch that reads it.
double weight_of(const Segment::Local& local) {
  auto bytes = static_cast<double>(sdk::type_bytes(local.kind->storage.type));
  for (const Dim size : local.kind->storage.shape) {
    bytes *= static_cast<double>(size.factor);
  }
  return local.producer == kNone ? 0 : kLaunchCost + bytes;
}

/// One way to sort the ops so far. A block goes by the number of the op that opened it.
struct Sorting {
  struct Open {
    int32_t block;
    double at_stake;  // the weight of the reads of its values that are still to come
  };

  std::vector<int32_t> merged_into;  // for each op
  std::vector<int32_t> toucher;      // for each local: its producer, or the last op that read it
  std::vector<Open> open{};          // the one that has waited longest first
  double lost = 0;
  std::vector<std::pair<FusionLevel, std::string>> events{};

  int32_t block_of(int32_t op) {
    while (merged_into[op] != op) {
      op = merged_into[op] = merged_into[merged_into[op]];
    }
    return op;
  }
};

class BeamSearch {
 public:
  BeamSearch(const Segment& segment, const FusionLog& log)
      : segment_(segment), log_(log), reads_(segment.locals.size()) {
    for (const int32_t local : segment.inputs) {
      if (local != kNone) {
        reads_[local] += weight_of(segment.locals[local]);
      }
    }
  }

  /// Adds an op, in a block of its own or in those that it merges. One too many may then be open.
  void add(Sorting& sorting, int32_t op) const {
    Sorting::Open joined{op, reads_[segment_.ops[op].result]};
    sorting.merged_into.push_back(op);
    for (const int32_t local : segment_.inputs_of(segment_.ops[op])) {
      if (local == kNone || segment_.locals[local].kind->is_number()) {
        continue;
      }
      const int32_t earlier =
          sorting.toucher[local] == kNone ? kNone : sorting.block_of(sorting.toucher[local]);
      if (const auto open = std::ranges::find(sorting.open, earlier, &Sorting::Open::block);
          open != sorting.open.end()) {
        if (joined.block != op) {
          record(sorting, FusionLevel::Medium, "merge: op ", op, " joins the blocks of ops ",
                 earlier, " and ", joined.block);
        }
        sorting.merged_into[std::max(earlier, joined.block)] = std::min(earlier, joined.block);
        joined = {std::min(earlier, joined.block), joined.at_stake + open->at_stake};
        sorting.open.erase(open);
      }
      if (earlier != kNone && sorting.block_of(earlier) == joined.block) {
        joined.at_stake -= weight_of(segment_.locals[local]);
      } else if (segment_.locals[local].producer != kNone) {
        record(sorting, FusionLevel::Medium, "split: op ", op, " reads the closed block of op ",
               earlier);
      }
      sorting.toucher[local] =
          segment_.locals[local].producer == kNone ? op : sorting.toucher[local];
    }
    sorting.toucher[segment_.ops[op].result] = op;
    sorting.open.push_back(joined);
  }

  /// Each of the best ways to close one block, other than the newest.
  std::vector<Sorting> close_one(const std::vector<Sorting>& beam, int64_t most_open) const {
    std::vector<std::tuple<double, size_t, size_t>>
        ways;  // what is lost, which block, in which sorting
    for (size_t i = 0; i < beam.size(); ++i) {
      const bool fits = std::ssize(beam[i].open) <= most_open;
      for (size_t block = 0; block < (fits ? 1 : beam[i].open.size() - 1); ++block) {
        ways.emplace_back(beam[i].lost + (fits ? 0 : beam[i].open[block].at_stake),
                          fits ? SIZE_MAX : block, i);
      }
    }
    std::ranges::sort(ways);
    std::vector<Sorting> next;
    for (const auto& [lost, block, from] :
         std::span(ways).first(std::min(ways.size(), kBeamWidth))) {
      Sorting& sorting = next.emplace_back(beam[from]);
      sorting.lost = lost;
      if (block != SIZE_MAX) {
        record(sorting, FusionLevel::Full, "score: closing the block of op ",
               sorting.open[block].block, ", one of ", ways.size(), " ways, leaves ",
               std::llround(lost), " bytes lost in all");
        sorting.open.erase(sorting.open.begin() + static_cast<ptrdiff_t>(block));
      }
      // A closing that costs the leader nothing needs no alternative.
      if (next.size() == 1 && lost == beam[0].lost && block != SIZE_MAX) {
        break;
      }
    }
    return next;
  }

 private:
  template <class... Parts>
  void record(Sorting& sorting, FusionLevel level, const Parts&... parts) const {
    if (log_.wants(level)) {
      sorting.events.emplace_back(level, text(parts...));
    }
  }

  const Segment& segment_;
  const FusionLog& log_;
  std::vector<double> reads_;
};

}  // namespace

std::vector<int32_t> find_blocks(const Segment& segment, int64_t most_open, const FusionLog& log) {
  const BeamSearch search(segment, log);
  std::vector<Sorting> beam{{{}, std::vector<int32_t>(segment.locals.size(), kNone)}};
  for (int32_t op = 0; op < std::ssize(segment.ops); ++op) {
    for (Sorting& sorting : beam) {
      search.add(sorting, op);
    }
    if (std::ranges::any_of(
            beam, [&](const Sorting& each) { return std::ssize(each.open) > most_open; })) {
      beam = search.close_one(beam, most_open);
    }
  }
  for (const auto& [level, line] : beam[0].events) {
    log.write(level, line);
  }
  std::vector<int32_t> blocks;
  int32_t count = 0;
  for (int32_t op = 0; op < std::ssize(segment.ops); ++op) {
    const int32_t first = beam[0].block_of(op);
    blocks.push_back(first == op ? count++ : blocks[first]);
  }
  return blocks;
}

}  // namespace tenon::core
