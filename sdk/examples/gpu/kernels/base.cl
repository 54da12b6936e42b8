// How the SDK's generated code reaches device memory. gpu/source.hpp lists what it needs.
typedef global uchar* tn_address;
typedef uint2 tn_words2;
typedef uint4 tn_words4;

#define AT(type, address) (*(global type*)(address))
#define tn_load_bits8(address) ((uint)AT(uchar, address))
#define tn_load_bits16(address) ((uint)AT(ushort, address))
#define tn_load_bits32(address) AT(uint, address)
#define tn_load_long(address) AT(long, address)
#define tn_load_words2(address) AT(uint2, address)
#define tn_load_words4(address) AT(uint4, address)
#define tn_store_bits8(address, value) (AT(uchar, address) = (uchar)(value))
#define tn_store_bits16(address, value) (AT(ushort, address) = (ushort)(value))
#define tn_store_bits32(address, value) (AT(uint, address) = (value))
#define tn_store_long(address, value) (AT(long, address) = (value))
#define tn_store_words2(address, value) (AT(uint2, address) = (value))
#define tn_store_words4(address, value) (AT(uint4, address) = (value))
