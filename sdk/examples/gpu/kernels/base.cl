// How the SDK's generated code reaches device memory. gpu/source.hpp lists what it needs.
typedef global uchar* tn_address;
typedef uint2 tn_words2;
typedef uint4 tn_words4;
#define TN_POINTER(Stored, address) (global Stored*)(address)
#include "memory.inl"
