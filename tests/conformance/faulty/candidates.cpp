// Plugins that answer `propose` wrongly, or are wrong in only some of what they propose.
#include <array>

#include "launch.hpp"

namespace tenon::faulty {
namespace {

/// The example plugin's only candidate, which has no axes.
constexpr const char* kLoops = "loops";

constexpr std::array<int64_t, 5> kTiles{1, 2, 4, 8, 16};
constexpr TenonAxis kTileAxis{sizeof(TenonAxis), kTiles.size(), "tile", kTiles.data(), 4};

void offer(TenonCandidateSink sink, void* user, const char* id, uint64_t features = 0,
           const TenonAxis* axis = nullptr) {
  const uint32_t axis_count = axis != nullptr ? 1 : 0;
  const TenonCandidate candidate{sizeof(TenonCandidate), 0, id, features, axis, axis_count,
                                 sizeof(TenonAxis)};
  sink(user, &candidate);
}

TenonStatus prepare_loops(TenonDevice* device, const TenonRequest* request, const char* /*id*/,
                          const int64_t* /*schedule*/, uint32_t /*axis_count*/,
                          TenonKernel** kernel, TenonKernelInfo* info) {
  return correct().prepare(device, request, kLoops, nullptr, 0, kernel, info);
}

void run_and_spoil_if(bool spoil, const Launch& launch) {
  launch.run();
  if (spoil) {
    launch.write(launch.output(), {1000});
  }
}

/// It claims no type either, so it fails no case: only what it leaves unearned can stop it.
void declines_everything(TenonPlugin& table) {
  table.device_info = [](TenonInstance* instance, uint32_t index, TenonDeviceInfo* info) {
    const TenonStatus status = correct().device_info(instance, index, info);
    if (status == TENON_OK && info->size == sizeof *info) {
      info->types = 0;
    }
    return status;
  };
  table.propose = [](auto...) { return fail(TENON_DECLINED, "nothing is implemented"); };
}

void declines_what_it_proposed(TenonPlugin& table) {
  table.prepare = [](auto...) { return fail(TENON_DECLINED, "nothing compiles"); };
}

void declines_a_claimed_type(TenonPlugin& table) {
  table.propose = [](TenonDevice* device, const TenonRequest* request, auto... rest) {
    for (uint32_t i = 0; i < request->value_count; ++i) {
      if (request->values[i].type == TENON_TYPE_F8_E4M3) {
        return fail(TENON_DECLINED, "f8_e4m3 is not implemented");
      }
    }
    return correct().propose(device, request, rest...);
  };
}

void accepts_an_unknown_op(TenonPlugin& table) {
  table.propose = [](TenonDevice* device, const TenonRequest* request, TenonCandidateSink sink,
                     void* user) -> TenonStatus {
    if (request->nodes[0].op <= TENON_OP_ATTENTION) {
      return correct().propose(device, request, sink, user);
    }
    offer(sink, user, kLoops);
    return TENON_OK;
  };
}

void needs_a_missing_feature(TenonPlugin& table) {
  table.propose = [](auto, auto, TenonCandidateSink sink, void* user) -> TenonStatus {
    offer(sink, user, kLoops, TENON_FEATURE_RAY_QUERY);
    return TENON_OK;
  };
}

void wrong_in_one_candidate(TenonPlugin& table) {
  table.propose = [](auto, auto, TenonCandidateSink sink, void* user) -> TenonStatus {
    for (const char* id : {"first", "second", "third"}) {
      offer(sink, user, id);
    }
    return TENON_OK;
  };
  table.prepare = prepare_loops;
  replace_launches(
      table, [](const Launch& launch) { run_and_spoil_if(launch.candidate == "second", launch); });
}

template <int64_t kTile>
void wrong_at_tile(TenonPlugin& table) {
  table.propose = [](auto, auto, TenonCandidateSink sink, void* user) -> TenonStatus {
    offer(sink, user, "tiled", 0, &kTileAxis);
    return TENON_OK;
  };
  table.prepare = prepare_loops;
  replace_launches(
      table, [](const Launch& launch) { run_and_spoil_if(launch.schedule[0] == kTile, launch); });
}

}  // namespace

Faults candidate_faults() {
  return {{"declines_everything", declines_everything},
          {"declines_what_it_proposed", declines_what_it_proposed},
          {"declines_a_claimed_type", declines_a_claimed_type},
          {"accepts_an_unknown_op", accepts_an_unknown_op},
          {"needs_a_missing_feature", needs_a_missing_feature},
          {"wrong_in_one_candidate", wrong_in_one_candidate},
          {"wrong_at_the_smallest_tile", wrong_at_tile<kTiles.front()>},
          {"wrong_at_the_largest_tile", wrong_at_tile<kTiles.back()>}};
}

}  // namespace tenon::faulty
