// A thread's reading of a *piece*, 16 neighbouring weights, of the common quantization formats.
//
// `wide` and `rest` are a block's parts in the SDK's split layout, and `piece` counts within the
// block. Unless kAligned, `wide` is only even.

// A weight is scale * byte + minimum, and the bytes are signed.
struct Codes {
  Vector bytes;
  float scale;
  float minimum;
};

constexpr tn_uint kByteOnes = 0x01010101u;
constexpr tn_uint kByteSigns = 0x80808080u;

template <bool kAligned>
TN_INLINE Vector vector_at(tn_address address) {
  if (kAligned) {
    return *(const Vector*)address;
  }
  Vector vector;
  FOR(i, 4) {
    vector.words[i] = tn_load_bits16(address + 4 * i) | tn_load_bits16(address + 4 * i + 2) << 16;
  }
  return vector;
}

TN_INLINE float half_at(tn_address address) { return tn_widen_f16(tn_load_bits16(address)); }

// Of each byte, `count` bits from `first`, moved up to start at `place`.
TN_INLINE Vector byte_fields(Vector bytes, int first, int count, int place = 0) {
  FOR(i, 4) {
    bytes.words[i] = (bytes.words[i] >> first & kByteOnes * ((1 << count) - 1)) << place;
  }
  return bytes;
}

TN_INLINE Vector joined(Vector low, Vector high) {
  FOR(i, 4) { low.words[i] |= high.words[i]; }
  return low;
}

// For codes of kBits whose middle value stands for 0. At a byte's top, with the first bit turned
// over, they are signed.
template <int kBits>
TN_INLINE Codes centred(Vector codes, float scale) {
  FOR(i, 4) { codes.words[i] = codes.words[i] << (8 - kBits) ^ kByteSigns; }
  return {codes, scale * (1.0f / (1 << (8 - kBits))), 0.0f};
}

// The 16 bits at `address`, each as the fifth bit of a byte.
TN_INLINE Vector fifth_bits(tn_address address) {
  constexpr tn_uint kSpreading = 1 | 1 << 7 | 1 << 14 | 1 << 21;
  const tn_uint bits = tn_load_bits16(address);
  Vector spread;
  FOR(i, 4) { spread.words[i] = ((bits >> 4 * i & 15u) * kSpreading & kByteOnes) << 4; }
  return spread;
}

#define FORMAT(name)       \
  template <bool kAligned> \
  TN_INLINE Codes codes_##name(tn_address wide, tn_address rest, int piece)

FORMAT(q4_0) {
  return centred<4>(byte_fields(vector_at<kAligned>(wide), 4 * piece, 4), half_at(rest));
}

FORMAT(q4_1) {
  return {byte_fields(vector_at<kAligned>(wide), 4 * piece, 4), half_at(rest), half_at(rest + 2)};
}

FORMAT(q5_0) {
  const Vector low = byte_fields(vector_at<kAligned>(wide), 4 * piece, 4);
  return centred<5>(joined(low, fifth_bits(rest + 2 + 2 * piece)), half_at(rest));
}

FORMAT(q5_1) {
  const Vector low = byte_fields(vector_at<kAligned>(wide), 4 * piece, 4);
  return {joined(low, fifth_bits(rest + 4 + 2 * piece)), half_at(rest), half_at(rest + 2)};
}

FORMAT(q8_0) { return {vector_at<kAligned>(wide + 16 * piece), half_at(rest), 0.0f}; }

// The header of Q4_K and Q5_K has two f16 factors, and for each pair of pieces a scale and a
// minimum of 6 bits. Those of the last four pairs have their top bits above those of the first
// four.
TN_INLINE Codes under_header(Vector header, int piece, Vector codes) {
  const int shift = piece / 2 % 4 * 8;
  float factors[2];
  FOR(i, 2) {
    const tn_uint early = header.words[1 + i] >> shift;
    const tn_uint late = (header.words[3] >> (shift + 4 * i) & 15u) | (early >> 2 & 48u);
    factors[i] =
        tn_widen_f16(header.words[0] >> 16 * i & 0xffffu) * (float)(piece < 8 ? early & 63u : late);
  }
  return {codes, factors[0], -factors[1]};
}

// Each 32 bytes hold four pieces: two in their low halves, and then two in their high halves.
template <bool kAligned>
TN_INLINE Vector paired_nibbles(tn_address start, int piece) {
  return byte_fields(vector_at<kAligned>(start + piece / 4 * 32 + piece % 2 * 16),
                     piece / 2 % 2 * 4, 4);
}

FORMAT(q4_k) {
  return under_header(vector_at<kAligned>(wide), piece, paired_nibbles<kAligned>(wide + 16, piece));
}

FORMAT(q5_k) {
  const Vector high = byte_fields(vector_at<kAligned>(wide + 16 + piece % 2 * 16), piece / 2, 1, 4);
  return under_header(vector_at<kAligned>(wide), piece,
                      joined(paired_nibbles<kAligned>(wide + 48, piece), high));
}

FORMAT(q6_k) {
  constexpr int kHighBits = 128;
  constexpr int kScales = 192;
  const Vector low = vector_at<kAligned>(wide + piece / 8 * 64 + piece % 4 * 16);
  const Vector high = vector_at<kAligned>(wide + kHighBits + piece / 8 * 32 + piece % 2 * 16);
  return centred<6>(
      joined(byte_fields(low, piece / 4 % 2 * 4, 4), byte_fields(high, piece / 2 % 4 * 2, 2, 4)),
      half_at(rest) * (float)(signed char)wide[kScales + piece]);
}

TN_INLINE int signed_byte(const Vector& bytes, int i) {
  return (signed char)(bytes.words[i / 4] >> i % 4 * 8);
}

TN_INLINE void decode_piece(const Codes& codes, float values[16]) {
  FOR(i, 16) { values[i] = fmaf(codes.scale, (float)signed_byte(codes.bytes, i), codes.minimum); }
}
