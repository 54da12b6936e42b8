// The common quantization formats, read in wide loads.
//
// Each function takes part 0 or 1 of a *group* of 32 values: 16 neighbours, which have one scale.
// `wide` and `rest` are the two parts of their block, as the SDK's split layout cuts it.
typedef struct {
  uint4 codes;  // a signed byte for each value
  int zero;     // a value is scale * (code - zero) + minimum
  float scale;
  float minimum;
} Codes;

#define EACH_BYTE(value) ((value) * 0x01010101u)

TN_INLINE Codes codes_of(uint4 codes, int zero, float scale, float minimum) {
  const Codes made = {codes, zero, scale, minimum};
  return made;
}

// A block that is not aligned starts at an even address.
TN_INLINE uint4 load_16_bytes(tn_address address, bool aligned) {
  return aligned ? tn_load_words4(address) : as_uint4(vload8(0, (global ushort*)address));
}

TN_INLINE float load_f16(tn_address address) { return tn_decode_f16(tn_load_bits16(address)); }

TN_INLINE uint4 bits_of_bytes(uint4 bytes, int first, int count) {
  return (bytes >> (uint)first) & EACH_BYTE((1u << count) - 1u);
}

TN_INLINE Codes unpack_q4_0(tn_address wide, tn_address rest, bool aligned, int group, int part) {
  return codes_of(bits_of_bytes(load_16_bytes(wide, aligned), 4 * part, 4), 8, load_f16(rest), 0);
}

TN_INLINE Codes unpack_q8_0(tn_address wide, tn_address rest, bool aligned, int group, int part) {
  return codes_of(load_16_bytes(wide + 16 * part, aligned), 0, load_f16(rest), 0);
}

// Q4_K and Q5_K start with two f16 factors, and then 6 bits of scale and of minimum for each group.
TN_INLINE Codes with_group_scales(uint4 codes, uint4 head, int group) {
  const uint low = EACH_BYTE(0x0fu);
  const uint top = EACH_BYTE(0x30u);
  const uint late = (uint) - (group >> 2);  // a mask, as neighbouring work-items would branch apart
  const uint scales = (head.y & ~late) | (late & ((head.w & low) | ((head.y >> 2) & top)));
  const uint minima = (head.z & ~late) | (late & (((head.w >> 4) & low) | ((head.z >> 2) & top)));
  const int shift = 8 * (group & 3);
  return codes_of(codes, 0, tn_decode_f16(head.x & 0xffffu) * (float)((scales >> shift) & 63u),
                  -tn_decode_f16(head.x >> 16) * (float)((minima >> shift) & 63u));
}

TN_INLINE uint4 superblock_nibbles(tn_address start, bool aligned, int group, int part) {
  return bits_of_bytes(load_16_bytes(start + 32 * (group >> 1) + 16 * part, aligned),
                       4 * (group & 1), 4);
}

TN_INLINE Codes unpack_q4_k(tn_address wide, tn_address rest, bool aligned, int group, int part) {
  return with_group_scales(superblock_nibbles(wide + 16, aligned, group, part),
                           load_16_bytes(wide, aligned), group);
}

TN_INLINE Codes unpack_q5_k(tn_address wide, tn_address rest, bool aligned, int group, int part) {
  const uint4 high = bits_of_bytes(load_16_bytes(wide + 16 + 16 * part, aligned), group, 1);
  return with_group_scales(superblock_nibbles(wide + 48, aligned, group, part) | (high << 4),
                           load_16_bytes(wide, aligned), group);
}

// Each 128 values have 64 bytes of low bits and 32 of high bits. A signed scale for each 16
// follows.
TN_INLINE Codes unpack_q6_k(tn_address wide, tn_address rest, bool aligned, int group, int part) {
  const uint4 low = load_16_bytes(wide + 64 * (group >> 2) + 32 * (group & 1) + 16 * part, aligned);
  const uint4 high = load_16_bytes(wide + 128 + 32 * (group >> 2) + 16 * part, aligned);
  const uint scales = tn_load_bits16(wide + 192 + 2 * group);
  return codes_of(
      bits_of_bytes(low, 2 * (group & 2), 4) | (bits_of_bytes(high, 2 * (group & 3), 2) << 4), 32,
      load_f16(rest) * (float)tn_decode_i8(scales >> (8 * part)), 0);
}

// The scaled formats keep their scales apart, and `start` is the address of the group's codes.
TN_INLINE Codes unpack_i8(tn_address start, bool aligned, int part, float scale) {
  return codes_of(load_16_bytes(start + 16 * part, aligned), 0, scale, 0);
}

// Two codes to a byte become one to a byte.
TN_INLINE uint4 spread_nibbles(tn_address start, bool aligned, int part) {
  const uint4 both = load_16_bytes(start, aligned);
  const uint2 own = part == 0 ? both.xy : both.zw;
  uint4 codes = (uint4)(own.x & 0xffffu, own.x >> 16, own.y & 0xffffu, own.y >> 16);
  codes = (codes | (codes << 8)) & 0x00ff00ffu;
  return (codes | (codes << 4)) & EACH_BYTE(15u);
}

TN_INLINE Codes unpack_i4(tn_address start, bool aligned, int part, float scale) {
  return codes_of(spread_nibbles(start, aligned, part) ^ EACH_BYTE(8u), 8, scale, 0);
}

// Twice the magnitudes are the integers 0, 1, 2, 3, 4, 6, 8 and 12.
TN_INLINE Codes unpack_f4_e2m1(tn_address start, bool aligned, int part, float scale) {
  const uint4 nibbles = spread_nibbles(start, aligned, part);
  const uint4 from_four = bits_of_bytes(nibbles, 2, 1);
  const uint4 odd = from_four & nibbles;
  const uint4 from_six = from_four & (nibbles >> 1);
  const uint4 twice = (nibbles & EACH_BYTE(7u)) + odd + 2u * (from_six + (from_six & odd));
  const uint4 negative = twice & (bits_of_bytes(nibbles, 3, 1) * 255u);
  return codes_of(EACH_BYTE(12u) + twice - 2u * negative, 12, 0.5f * scale, 0);
}

// A byte in the low bits of 2^23 counts on from there, which spares a conversion.
TN_INLINE void expand_codes(Codes from, float values[16]) {
  const uint4 biased = from.codes ^ EACH_BYTE(0x80u);
  const uint words[4] = {biased.x, biased.y, biased.z, biased.w};
  FOR_EACH(i, 16) {
    const float counted = as_float(0x4b000000u | ((words[i / 4] >> (8 * (i % 4))) & 0xffu));
    values[i] = from.scale * (counted - (float)(0x800080 + from.zero)) + from.minimum;
  }
}

#define EXPAND_FLOAT_BYTES(type)                                                      \
  TN_INLINE void expand_##type(tn_address start, bool aligned, int part, float scale, \
                               float values[16]) {                                    \
    const uint4 bytes = load_16_bytes(start + 16 * part, aligned);                    \
    const uint words[4] = {bytes.x, bytes.y, bytes.z, bytes.w};                       \
    FOR_EACH(i, 16) {                                                                 \
      values[i] = scale * tn_decode_##type((words[i / 4] >> (8 * (i % 4))) & 0xffu);  \
    }                                                                                 \
  }
EXPAND_FLOAT_BYTES(f8_e4m3)
EXPAND_FLOAT_BYTES(f8_e5m2)
