// What every kernel starts with: its attributes, and access to device memory.
#ifdef TN_REQUIRES_SUB_GROUP_SIZE
#define SUB_GROUP_ATTRIBUTE __attribute__((intel_reqd_sub_group_size(PLANE)))
#else
#define SUB_GROUP_ATTRIBUTE
#endif
#define KERNEL kernel __attribute__((reqd_work_group_size(UNITS, 1, 1))) SUB_GROUP_ATTRIBUTE void

#if defined(TN_KHR_SUB_GROUPS) && defined(cl_khr_subgroups)
#pragma OPENCL EXTENSION cl_khr_subgroups : enable
#endif

#ifdef TN_HALF
#pragma OPENCL EXTENSION cl_khr_fp16 : enable
#undef tn_decode_f16
#define tn_decode_f16(bits) convert_float(as_half((ushort)(bits)))
#endif

// A processor gains little from a long unrolled loop, and takes seconds to compile one.
#ifdef TN_PROCESSOR
#define UNROLL_ON_GPU _Pragma("unroll 1")
#define UNROLL_4_ON_GPU _Pragma("unroll 1")
#define UNROLL_8_ON_GPU _Pragma("unroll 1")
#else
#define UNROLL_ON_GPU _Pragma("unroll")
#define UNROLL_4_ON_GPU _Pragma("unroll 4")
#define UNROLL_8_ON_GPU _Pragma("unroll 8")
#endif
#undef TN_UNROLL_LOADS
#define TN_UNROLL_LOADS(count) UNROLL_##count##_ON_GPU

#define JOINED(first, second) first##second
#define FOR_EACH(i, count) TN_UNROLL for (int i = 0; i < (count); ++i)

typedef global uchar* tn_address;
typedef uint2 tn_words2;
typedef uint4 tn_words4;
#define TN_POINTER(Stored, address) (global Stored*)(address)
#include "memory.inl"

#define meet() barrier(CLK_LOCAL_MEM_FENCE)
