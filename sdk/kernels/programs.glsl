// What an emitted program calls in GLSL. A cube is a workgroup, and a plane is a subgroup, or all
// of a cube that is smaller than one. What a program does not call needs no feature of the device.
//
// The plugin defines TN_DEVICE_SCOPE where Vulkan's memory model has the device scope.
#extension GL_KHR_memory_scope_semantics : require
#extension GL_KHR_shader_subgroup_ballot : require
#extension GL_KHR_shader_subgroup_shuffle : require

#ifdef TN_DEVICE_SCOPE
#pragma use_vulkan_memory_model
#define TN_SEEN_BY_OTHERS nonprivate
#define TN_BARRIER(scope)                                                             \
  controlBarrier(scope, scope, gl_StorageSemanticsBuffer | gl_StorageSemanticsShared, \
                 gl_SemanticsAcquireRelease | gl_SemanticsMakeAvailable | gl_SemanticsMakeVisible)
#else
#define TN_SEEN_BY_OTHERS coherent
#define TN_BARRIER(scope)                                                             \
  controlBarrier(scope, scope, gl_StorageSemanticsBuffer | gl_StorageSemanticsShared, \
                 gl_SemanticsAcquireRelease)
#endif

// tn_place_float(address).values[0] is the float at that address. The qualifier stands on the
// member, because glslang drops it from a block.
#define TN_PLACE(name, Element, bytes)                                           \
  layout(buffer_reference, std430, buffer_reference_align = bytes) buffer name { \
    TN_SEEN_BY_OTHERS Element values[];                                          \
  };
TN_PLACE(tn_place_float, float, 4)
TN_PLACE(tn_place_int8_t, int8_t, 1)
TN_PLACE(tn_place_uint8_t, uint8_t, 1)
TN_PLACE(tn_place_int16_t, int16_t, 2)
TN_PLACE(tn_place_uint16_t, uint16_t, 2)
TN_PLACE(tn_place_int, int, 4)
TN_PLACE(tn_place_int64_t, int64_t, 8)

int tn_unit() { return int(gl_LocalInvocationID.x); }

#define tn_atomic_add atomicAdd
#define tn_atomic_maximum atomicMax
#define tn_atomic_exchange atomicExchange

void tn_sync_unit(int width) {}
void tn_sync_plane(int width) { TN_BARRIER(gl_ScopeSubgroup); }
void tn_sync_cube(int width) { TN_BARRIER(gl_ScopeWorkgroup); }
void tn_async_fence() {}

void tn_device_fence() {
#ifdef TN_DEVICE_SCOPE
  memoryBarrier(gl_ScopeDevice, gl_StorageSemanticsBuffer,
                gl_SemanticsAcquireRelease | gl_SemanticsMakeAvailable | gl_SemanticsMakeVisible);
#endif
}

// Any unit may have read the atomic before the barrier, and any may write one after it.
void tn_sync_device(int width) {
  tn_device_fence();
  tn_sync_cube(width);
  tn_device_fence();
}

int tn_plane_shuffle_i32(int value, int lane, int width) {
  return subgroupShuffle(value, uint(lane & (width - 1)));
}

int64_t tn_plane_ballot(bool vote, int width) {
  return int64_t(packUint2x32(subgroupBallot(vote).xy));
}
