// The shared memory of the SDK's kernels, which define the struct Shared. Only a kernel may
// declare local memory, so each_unit.cl points a.shared_memory to it.
#define HAS_SHARED_MEMORY
#define tn_shared (*(local Shared*)a.shared_memory)
#define tn_meet() meet()
