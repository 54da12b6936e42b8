// Plugins that run programs wrongly, or claim what only a program could show.
#include "launch.hpp"
#include "tenon/sdk/program.hpp"
#include "tenon/sdk/request.hpp"

namespace tenon::faulty {
namespace {

/// Each sync at the scope is compiled as one at the Unit scope.
template <TenonScope kScope>
void drops_the_barrier(TenonPlugin& table) {
  table.prepare = [](TenonDevice* device, const TenonRequest* request, auto... rest) {
    sdk::Request changed = sdk::Request::from_abi(request);
    for (sdk::Instruction& each : changed.nodes[0].expression.instructions) {
      if (each.opcode == TENON_IR_SYNC && each.immediate == kScope) {
        each.immediate = TENON_SCOPE_UNIT;
      }
    }
    return correct().prepare(device, sdk::AbiRequest(changed).get(), rest...);
  };
}

template <uint64_t kFeature>
void claims(TenonPlugin& table) {
  table.device_info = [](TenonInstance* instance, uint32_t index, TenonDeviceInfo* info) {
    const TenonStatus status = correct().device_info(instance, index, info);
    info->features |= kFeature;
    return status;
  };
}

}  // namespace

Faults program_faults() {
  return {{"drops_the_plane_barrier", drops_the_barrier<TENON_SCOPE_PLANE>},
          {"drops_the_cube_barrier", drops_the_barrier<TENON_SCOPE_CUBE>},
          {"drops_the_device_barrier", drops_the_barrier<TENON_SCOPE_DEVICE>},
          {"claims_atomics", claims<TENON_FEATURE_ATOMICS>},
          {"claims_the_device_scope", claims<TENON_FEATURE_DEVICE_MEMORY_SCOPE>},
          {"claims_ray_queries", claims<TENON_FEATURE_RAY_QUERY>}};
}

}  // namespace tenon::faulty
