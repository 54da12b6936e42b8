// The shared memory of the SDK's kernels, which define the struct Shared.
extern __shared__ __align__(16) unsigned char shared_bytes[];
#define tn_shared (*(Shared*)shared_bytes)
#define tn_meet() __syncthreads()
