// Device memory, by address: what the SDK's generated code reads and writes through.
#define tn_address uint64_t
#define tn_words2 uvec2
#define tn_words4 uvec4

#define ACCESS(name, Held, Stored, bytes)                                                          \
  layout(buffer_reference, std430, buffer_reference_align = bytes) buffer At_##name {              \
    Stored value;                                                                                  \
  };                                                                                               \
  layout(buffer_reference, std430, buffer_reference_align = bytes) readonly buffer Array_##name {  \
    Stored at[];                                                                                   \
  };                                                                                               \
  Held tn_load_##name(tn_address address) { return Held(At_##name(address).value); }               \
  Held fetch_##name(tn_address array, int number) { return Held(Array_##name(array).at[number]); } \
  void tn_store_##name(tn_address address, Held value) { At_##name(address).value = Stored(value); }
#define tn_fetch(name, bytes, array, number) fetch_##name(array, number)

ACCESS(bits8, uint, uint8_t, 1)
ACCESS(bits16, uint, uint16_t, 2)
ACCESS(bits32, uint, uint, 4)
ACCESS(long, int64_t, int64_t, 8)
ACCESS(words2, uvec2, uvec2, 8)
ACCESS(words4, uvec4, uvec4, 16)
