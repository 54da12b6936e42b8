// What an emitted program calls in OpenCL C. A cube is a work-group, and a plane a sub-group.
//
// The plugin defines TN_PLANES where sub-groups shuffle and vote, with TN_PTX_PLANES if they are
// NVIDIA's warps, which only inline PTX reaches. It defines TN_DEVICE_SCOPE where fences reach
// across the device.

#define TN_BOTH_SPACES (CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)

TN_INLINE int tn_unit(void) { return (int)get_local_id(0); }

// Macros, because a place may be in either address space.
#define tn_atomic_add(place, value) atomic_add(&(place), value)
#define tn_atomic_maximum(place, value) atomic_max(&(place), value)
#define tn_atomic_exchange(place, value) atomic_xchg(&(place), value)

#define tn_sync_unit(width)
#define tn_sync_cube(width) barrier(TN_BOTH_SPACES)
#define tn_async_fence()

#ifdef TN_DEVICE_SCOPE
// Any unit may have read the atomic before the barrier, and any may write one after it.
#define tn_sync_device(width)                                                              \
  atomic_work_item_fence(CLK_GLOBAL_MEM_FENCE, memory_order_acq_rel, memory_scope_device); \
  barrier(TN_BOTH_SPACES);                                                                 \
  atomic_work_item_fence(CLK_GLOBAL_MEM_FENCE, memory_order_acq_rel, memory_scope_device)
#else
#define tn_sync_device(width) barrier(TN_BOTH_SPACES)
#endif

#if defined(TN_PLANES) && defined(TN_PTX_PLANES)
TN_INLINE uint tn_lanes(int width) { return 0xffffffffu >> (32 - width); }

TN_INLINE void tn_sync_plane(int width) {
  __asm__ volatile("bar.warp.sync %0;" : : "r"(tn_lanes(width)) : "memory");
}

TN_INLINE int tn_plane_shuffle_i32(int value, int lane, int width) {
  int other;
  __asm__ volatile("shfl.sync.idx.b32 %0, %1, %2, 0x1f, %3;"
                   : "=r"(other)
                   : "r"(value), "r"(lane & (width - 1)), "r"(tn_lanes(width)));
  return other;
}

TN_INLINE long tn_plane_ballot(bool vote, int width) {
  uint votes;
  __asm__ volatile(
      "{ .reg .pred voted; setp.ne.s32 voted, %1, 0; vote.sync.ballot.b32 %0, voted, %2; }"
      : "=r"(votes)
      : "r"((int)vote), "r"(tn_lanes(width)));
  return votes;
}
#elif defined(TN_PLANES)
#define tn_sync_plane(width) sub_group_barrier(TN_BOTH_SPACES)

TN_INLINE int tn_plane_shuffle_i32(int value, int lane, int width) {
  return sub_group_shuffle(value, (uint)(lane & (width - 1)));
}

// Not every driver clears the bits past the end of a small cube.
TN_INLINE long tn_plane_ballot(bool vote, int width) {
  return as_long(as_ulong(sub_group_ballot(vote).xy) & (~0ul >> (64 - width)));
}
#endif
