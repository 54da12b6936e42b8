// The shared memory of the SDK's kernels, which define the struct Shared.
TN_INLINE Shared& workgroup_memory() {
  __shared__ Shared lds;
  return lds;
}
#define tn_shared workgroup_memory()
#define tn_meet() __syncthreads()
