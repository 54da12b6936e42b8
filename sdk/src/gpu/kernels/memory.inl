// The loads and stores of generated code, in the dialects that have pointers. It takes the types
// that gpu/source.hpp lists, and TN_POINTER(Stored, address).
#define TN_MEMORY_FUNCTIONS(name, Held, Stored)                                              \
  TN_INLINE Held tn_load_##name(tn_address address) { return *TN_POINTER(Stored, address); } \
  TN_INLINE void tn_store_##name(tn_address address, Held value) {                           \
    *TN_POINTER(Stored, address) = value;                                                    \
  }
TN_MEMORY_FUNCTIONS(bits8, tn_uint, unsigned char)
TN_MEMORY_FUNCTIONS(bits16, tn_uint, unsigned short)
TN_MEMORY_FUNCTIONS(bits32, tn_uint, tn_uint)
TN_MEMORY_FUNCTIONS(long, tn_long, tn_long)
TN_MEMORY_FUNCTIONS(words2, tn_words2, tn_words2)
TN_MEMORY_FUNCTIONS(words4, tn_words4, tn_words4)
