// Weights that are read 16 aligned bytes at a time.
//
// Such a *piece* of a row holds 4, 8, 16 or 32 values. A *quad* is 4 neighbouring values, and a
// *run* 16. A piece of 32 values is two runs, its *parts*, which need not be neighbours. Pieces
// past the depth are zeros. FORMATS has a bit for each format of this kernel, so the others fold
// away.

#define IS(name) ((FORMATS >> FORMAT_##name & 1) != 0 && format == FORMAT_##name)

struct Row {
  int format;
  tn_address codes;
  tn_address scales;  // of its blocks, where they are not among the codes
  float factor;       // of the whole row, which the caller applies to its sum
};

struct Piece {
  uvec4 codes;
  uvec4 more;  // Q4_K: the block's scales. Q6_K: the codes' high bits
  uvec2 scales;
  uint scale;
};

// A value is scale * (code - zero_of(format)) - minimum. Codes are signed bytes.
struct Run {
  uvec4 codes;
  float scale;
  float minimum;
};

#define CONSTANT_ARRAY(Name, Element, bytes)                                              \
  layout(buffer_reference, std430, buffer_reference_align = bytes) readonly buffer Name { \
    Element at[];                                                                         \
  };
CONSTANT_ARRAY(Pieces, uvec4, 16)
CONSTANT_ARRAY(WordPairs, uvec2, 8)
CONSTANT_ARRAY(Shorts, uint16_t, 2)
CONSTANT_ARRAY(Bytes, uint8_t, 1)

const uint kEachByte = 0x01010101u;

int piece_values(int format) {
  return IS(F32)                                      ? 4
         : IS(F16) || IS(BF16)                        ? 8
         : IS(Q8_0) || IS(I8) || IS(E4M3) || IS(E5M2) ? 16
                                                      : 32;
}

int zero_of(int format) { return IS(Q4_0) ? 8 : IS(Q6_K) ? 32 : IS(NVFP4) ? 12 : 0; }

// The run that a part of a piece is, for pieces of 16 values or more.
int run_of(int format, int piece, int part) {
  return IS(Q4_K)                     ? (piece & ~1) * 2 + (piece & 1) + 2 * part
         : IS(Q6_K)                   ? (piece & ~3) * 2 + (piece & 3) + 4 * part
         : piece_values(format) == 32 ? piece * 2 + part
                                      : piece;
}

// The inverse: a run's first piece, and its part.
ivec2 place_of(int format, int run) {
  return IS(Q4_K)                     ? ivec2((run >> 1 & ~1) + (run & 1), run >> 1 & 1)
         : IS(Q6_K)                   ? ivec2((run >> 1 & ~3) + (run & 3), run >> 2 & 1)
         : piece_values(format) == 32 ? ivec2(run >> 1, run & 1)
                                      : ivec2(run * (16 / piece_values(format)), 0);
}

Piece fetch(int format, Row row, int piece) {
  const int kQ4KPieces = 9;   // in a block: the scales, and 8 of codes
  const int kQ6KPieces = 13;  // 8 of low bits, 4 of high bits, and the scales
  Piece got = Piece(uvec4(0u), uvec4(0u), uvec2(0u), 0u);
#ifndef STAYS_WITHIN_DEPTH
  if (piece * piece_values(format) >= int(a.depth)) {
    return got;
  }
#endif
  Pieces pieces = Pieces(row.codes);
  int block = piece >> 3;
  if (IS(Q4_K)) {
    got.codes = pieces.at[block * kQ4KPieces + 1 + (piece & 7)];
    got.more = pieces.at[block * kQ4KPieces];
  } else if (IS(Q6_K)) {
    int upper = piece >> 2 & 1;
    got.codes = pieces.at[block * kQ6KPieces + (piece & 7)];
    got.more = pieces.at[block * kQ6KPieces + 8 + 2 * upper + (piece & 1)];
    got.scales = WordPairs(row.codes).at[(block * kQ6KPieces + 12) * 2 + upper];
    got.scale = uint(Shorts(row.scales).at[block]);
  } else {
    got.codes = pieces.at[piece];
    if (IS(Q4_0) || IS(Q8_0)) {
      got.scale = uint(Shorts(row.scales).at[IS(Q4_0) ? piece : piece >> 1]);
    } else if (IS(NVFP4)) {
      got.scales = uvec2(Bytes(row.scales).at[2 * piece], Bytes(row.scales).at[2 * piece + 1]);
    }
  }
  return got;
}

// The four E2M1 codes of 16 bits, as bytes of 12 plus twice their values.
uint widen_e2m1(uint nibbles) {
  uint spread = (nibbles | nibbles << 8) & 0x00ff00ffu;
  spread = (spread | spread << 4) & 0x0f0f0f0fu;
  uint large = spread >> 2 & kEachByte;
  uint twice =
      (spread & 7u * kEachByte) + (spread & large * 3u) + 2u * (large & spread & spread >> 1);
  uint flip = (spread >> 3 & kEachByte) * 15u;
  return (twice ^ flip) + 12u * kEachByte - flip;
}

Run unpack_run(int format, Piece got, int piece, int part) {
  Run run = Run(got.codes, IS(I8) ? 1.0 : unpackHalf2x16(got.scale).x, 0.0);
  if (IS(Q4_0) || IS(Q4_K) || IS(Q6_K)) {
    run.codes = got.codes >> (4 * part) & 15u * kEachByte;
  }
  if (IS(Q4_K)) {
    // Each byte of these is a 6-bit field. The last four groups' are pieced together.
    uvec2 fields = (piece & 4) == 0 ? got.more.yz & 63u * kEachByte
                                    : (uvec2(got.more.w, got.more.w >> 4) & 15u * kEachByte) |
                                          (got.more.yz >> 2 & 48u * kEachByte);
    vec2 both = unpackHalf2x16(got.more.x) * vec2(fields >> (8 * ((piece & 2) + part)) & 255u);
    run.scale = both.x;
    run.minimum = both.y;
  } else if (IS(Q6_K)) {
    run.codes |= (got.more >> ((piece & 2) + 4 * part) & 3u * kEachByte) << 4;
    run.scale *=
        float(bitfieldExtract(int(part == 0 ? got.scales.x : got.scales.y), 8 * (piece & 3), 8));
  } else if (IS(NVFP4)) {
    uvec2 words = part == 0 ? got.codes.xy : got.codes.zw;
    run.codes = uvec4(widen_e2m1(words.x & 0xffffu), widen_e2m1(words.x >> 16),
                      widen_e2m1(words.y & 0xffffu), widen_e2m1(words.y >> 16));
    run.scale = 0.5 * tn_widen_f8_e4m3(part == 0 ? got.scales.x : got.scales.y);
  }
  return run;
}

// The FP8 codes in the high bytes of a word's halves.
vec2 widen_fp8(int format, uint word) {
  if (IS(E5M2)) {
    return unpackHalf2x16(word & 0xff00ff00u);
  }
  // As f16 the same bits are 256 times too small. Only the code of NaN carries into the top bit.
  uint magnitudes = word & 0x7f007f00u;
  magnitudes |= (magnitudes + 0x01000100u) & 0x80008000u;
  return unpackHalf2x16((word & 0x80008000u) | magnitudes >> 1) * 256.0;
}

// Quad number `quad` of a part of a piece, times `gain` but not the row's factor.
vec4 decode_quad(int format, Piece got, int piece, int part, const int quad, float gain) {
  if (IS(F32)) {
    return uintBitsToFloat(got.codes);  // it is never rounded, and has no factor
  }
  if (IS(F16) || IS(BF16)) {
    uvec2 words = (quad & 1) == 0 ? got.codes.xy : got.codes.zw;
    return gain * (IS(F16) ? vec4(unpackHalf2x16(words.x), unpackHalf2x16(words.y))
                           : uintBitsToFloat(uvec4(words << 16, words & 0xffff0000u)).xzyw);
  }
  if (IS(E4M3) || IS(E5M2)) {
    uint word = got.codes[quad];
    return gain * vec4(widen_fp8(format, word << 8), widen_fp8(format, word)).xzyw;
  }
  // Under the exponent of 2^23 a byte is its own value, which spares a slow conversion.
  Run run = unpack_run(format, got, piece, part);
  bool signed_codes = IS(Q8_0) || IS(I8);
  uint word = run.codes[quad] ^ (signed_codes ? 128u * kEachByte : 0u);
  precise vec4 codes = uintBitsToFloat(uvec4(word) >> uvec4(0, 8, 16, 24) & 255u | 0x4b000000u) -
                       float(0x800000 + (signed_codes ? 128 : zero_of(format)));
  vec4 scaled = codes * (run.scale * gain);
  return IS(Q4_K) ? scaled - run.minimum * gain : scaled;
}

// Tiles take a row in steps of 64 values, each of which kSharers invocations fetch together. An
// invocation's *share* is one piece of 16-bit weights, or else two runs, which are one piece where
// that can be.
const int kSharers = (FORMATS & ~(1 << FORMAT_F16 | 1 << FORMAT_BF16)) == 0 ? 8 : 2;

const int kSharePieces = kSharers == 8 ? 1 : 8;

struct Share {
  Piece pieces[kSharePieces];
};

// Of the step.
int shared_run(int format, int sharer, int number) {
  return IS(Q4_K) ? sharer + 2 * number : 2 * sharer + number;
}

int octet_of(int format, int sharer, int number) {
  return kSharers == 8 ? sharer : 2 * shared_run(format, sharer, number / 2) + number % 2;
}

int pieces_of_share(int format) { return IS(Q6_K) ? 2 : 32 / piece_values(format); }

int first_piece(int format, int step, int sharer) {
  return place_of(format, 4 * step + shared_run(format, sharer, 0)).x;
}

Share fetch_share(Row row, int step, int sharer) {
  Share got;
  if (kSharers == 8) {
    got.pieces[0] = fetch(row.format, row, 8 * step + sharer);
    return got;
  }
  [[unroll]] for (int i = 0; i < kSharePieces; ++i) {
    if (i < pieces_of_share(row.format)) {
      got.pieces[i] = fetch(row.format, row, first_piece(row.format, step, sharer) + i);
    }
  }
  return got;
}

vec4 share_quad(Row row, Share got, int step, int sharer, const int quad, float gain) {
  int format = row.format;
  const int last = kSharePieces - 1;
  ivec2 place = place_of(format, 4 * step + shared_run(format, sharer, quad / 4));
  Piece piece = IS(F32)                        ? got.pieces[quad & last]
                : IS(F16) || IS(BF16)          ? got.pieces[quad / 2 & last]
                : pieces_of_share(format) == 2 ? got.pieces[quad / 4 & last]
                                               : got.pieces[0];
  return decode_quad(format, piece, place.x, IS(Q6_K) ? place.y : quad / 4, quad % 4, gain);
}

// Whether a format is integer codes under a scale for each run, which f16 arithmetic can apply.
bool has_scaled_codes(int format) { return IS(Q4_0) || IS(Q8_0) || IS(Q4_K) || IS(Q6_K); }

// One of the two runs of a share in such a format, with unsigned codes that lie above `zero`.
Run share_run(Row row, Share got, int step, int sharer, const int number, out int zero) {
  int format = row.format;
  ivec2 place = place_of(format, 4 * step + shared_run(format, sharer, number));
  Piece piece =
      pieces_of_share(format) == 2 ? got.pieces[number & kSharePieces - 1] : got.pieces[0];
  Run run = unpack_run(format, piece, place.x, IS(Q6_K) ? place.y : number);
  run.codes ^= IS(Q8_0) ? 128u * kEachByte : 0u;
  zero = IS(Q8_0) ? 128 : zero_of(format);
  return run;
}

// The plain tiles take a row run by run.
struct Fetched {
  Piece pieces[4];
};

Fetched fetch_run(Row row, int run) {
  Fetched got;
  [[unroll]] for (int i = 0; i < 4; ++i) {
    if (i * piece_values(row.format) < 16) {
      got.pieces[i] = fetch(row.format, row, place_of(row.format, run).x + i);
    }
  }
  return got;
}

vec4 run_quad(Row row, Fetched got, int run, const int quad, float gain) {
  int format = row.format;
  ivec2 place = place_of(format, run);
  Piece piece = IS(F32)               ? got.pieces[quad]
                : IS(F16) || IS(BF16) ? got.pieces[quad / 2]
                                      : got.pieces[0];
  return decode_quad(format, piece, place.x, place.y, quad, gain);
}

#define EACH_QUAD [[unroll]]

// Whether f16 holds each value exactly; and whether it does so for all that are small.
bool fits_halves(int format) { return IS(F16) || IS(I8) || IS(E4M3) || IS(E5M2) || IS(NVFP4); }
bool never_underflows(int format) { return !IS(BF16); }
