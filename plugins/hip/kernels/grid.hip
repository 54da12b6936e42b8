// The SDK's units, planes and cubes, under AMD's names. A program does not get this file, so that
// hand-written source may use these names for its own.
#define WORKGROUP_SIZE UNITS
#define WAVE_SIZE PLANE

TN_INLINE int thread_id() { return threadIdx.x; }
TN_INLINE int lane_number() { return threadIdx.x % WAVE_SIZE; }
TN_INLINE int wave_number() { return threadIdx.x / WAVE_SIZE; }
TN_INLINE tn_long workgroup_id() { return cube_number(); }
