// The shared memory of the SDK's kernels, which define the struct Shared.
shared Shared tn_shared;
#define tn_meet() barrier()
