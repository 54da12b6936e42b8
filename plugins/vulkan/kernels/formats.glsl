// Weights that the SDK's readers give a piece at a time: see gpu/weights.hpp.
//
// A *quad* is 4 neighbouring values. Pieces past the depth are zeros. A kernel has one reader or a
// few, and wherever it knows which, the others fold away.
//
// Generated, for each reader: code_type, piece_values, partner_of, fits_halves (f16 holds each
// value as it is), never_underflows (it holds the small ones), fetch_words and unpack.

#define IS(type) (code_type(reader) == TYPE_##type)

// The run that a part of a piece is, for pieces of 16 values or more.
int run_of(int reader, int piece, int part) {
  int partner = partner_of(reader);
  return partner == 0 ? piece : (piece & -partner) * 2 + (piece & partner - 1) + partner * part;
}

// The inverse: a run's first piece, and its part.
ivec2 place_of(int reader, int run) {
  int partner = partner_of(reader);
  return partner == 0 ? ivec2(run * (16 / piece_values(reader)), 0)
                      : ivec2((run >> 1 & -partner) + (run & partner - 1), (run & partner) != 0);
}

PieceWords fetch(int reader, WeightRow row, int piece) {
#ifndef STAYS_WITHIN_DEPTH
  if (piece * piece_values(reader) >= int(a.depth)) {
    return tn_no_words();
  }
#endif
  return fetch_words(reader, row, piece);
}

// The FP8 codes in the high bytes of a word's halves.
vec2 widen_fp8(int reader, uint word) {
  if (IS(E5M2)) {
    return unpackHalf2x16(word & 0xff00ff00u);
  }
  // As f16 the same bits are 256 times too small. Only the code of NaN carries into the top bit.
  uint magnitudes = word & 0x7f007f00u;
  magnitudes |= (magnitudes + 0x01000100u) & 0x80008000u;
  return unpackHalf2x16((word & 0x80008000u) | magnitudes >> 1) * 256.0;
}

// Quad number `quad` of a part of a piece, times `gain` but not the row's factor.
vec4 decode_quad(int reader, WeightRow row, PieceWords got, int piece, int part, const int quad,
                 float gain) {
  Codes run = unpack(reader, row, got, piece, part);
  uvec4 all = uvec4(run.words[0], run.words[1], run.words[2], run.words[3]);
  if (IS(F32)) {
    return uintBitsToFloat(all);  // it is never rounded, and has no factor
  }
  if (IS(F16) || IS(BF16)) {
    uvec2 words = (quad & 1) == 0 ? all.xy : all.zw;
    return gain * (IS(F16) ? vec4(unpackHalf2x16(words.x), unpackHalf2x16(words.y))
                           : uintBitsToFloat(uvec4(words << 16, words & 0xffff0000u)).xzyw);
  }
  if (!IS(I8)) {
    return run.scale * gain *
           vec4(widen_fp8(reader, all[quad] << 8), widen_fp8(reader, all[quad])).xzyw;
  }
  uvec4 bytes = uvec4(tn_unsigned_quad(run, quad)) >> uvec4(0, 8, 16, 24) & 255u;
  precise vec4 codes = uintBitsToFloat(bytes | 0x4b000000u) - float(0x800000 + tn_bias(run));
  vec4 scaled = codes * (run.scale * gain);
  return HAS_MINIMA != 0 ? scaled + run.minimum * gain : scaled;
}

// Tiles take a row in steps of 64 values, each of which kSharers invocations fetch together. An
// invocation's *share* is one piece of 16-bit weights, or else two runs, which are one piece where
// that can be.
const int kSharers = ALL_16_BITS != 0 ? 8 : 2;

const int kSharePieces = kSharers == 8 ? 1 : 8;

struct Share {
  PieceWords pieces[kSharePieces];
};

// Of the step.
int shared_run(int reader, int sharer, int number) {
  return partner_of(reader) == 2 ? sharer + 2 * number : 2 * sharer + number;
}

int octet_of(int reader, int sharer, int number) {
  return kSharers == 8 ? sharer : 2 * shared_run(reader, sharer, number / 2) + number % 2;
}

int pieces_of_share(int reader) { return partner_of(reader) == 4 ? 2 : 32 / piece_values(reader); }

int first_piece(int reader, int step, int sharer) {
  return place_of(reader, 4 * step + shared_run(reader, sharer, 0)).x;
}

Share fetch_share(WeightRow row, int step, int sharer) {
  Share got;
  if (kSharers == 8) {
    got.pieces[0] = fetch(row.reader, row, 8 * step + sharer);
    return got;
  }
  [[unroll]] for (int i = 0; i < kSharePieces; ++i) {
    if (i < pieces_of_share(row.reader)) {
      got.pieces[i] = fetch(row.reader, row, first_piece(row.reader, step, sharer) + i);
    }
  }
  return got;
}

vec4 share_quad(WeightRow row, Share got, int step, int sharer, const int quad, float gain) {
  int reader = row.reader;
  const int last = kSharePieces - 1;
  ivec2 place = place_of(reader, 4 * step + shared_run(reader, sharer, quad / 4));
  PieceWords piece = IS(F32)                        ? got.pieces[quad & last]
                     : IS(F16) || IS(BF16)          ? got.pieces[quad / 2 & last]
                     : pieces_of_share(reader) == 2 ? got.pieces[quad / 4 & last]
                                                    : got.pieces[0];
  return decode_quad(reader, row, piece, place.x, partner_of(reader) == 4 ? place.y : quad / 4,
                     quad % 4, gain);
}

// One of the two runs of a share of integer codes.
Codes share_run(WeightRow row, Share got, int step, int sharer, const int number) {
  int reader = row.reader;
  ivec2 place = place_of(reader, 4 * step + shared_run(reader, sharer, number));
  PieceWords piece =
      pieces_of_share(reader) == 2 ? got.pieces[number & kSharePieces - 1] : got.pieces[0];
  return unpack(reader, row, piece, place.x, partner_of(reader) == 4 ? place.y : number);
}

// The plain tiles take a row run by run.
struct Fetched {
  PieceWords pieces[4];
};

Fetched fetch_run(WeightRow row, int run) {
  Fetched got;
  [[unroll]] for (int i = 0; i < 4; ++i) {
    if (i * piece_values(row.reader) < 16) {
      got.pieces[i] = fetch(row.reader, row, place_of(row.reader, run).x + i);
    }
  }
  return got;
}

vec4 run_quad(WeightRow row, Fetched got, int run, const int quad, float gain) {
  int reader = row.reader;
  ivec2 place = place_of(reader, run);
  PieceWords piece = IS(F32)               ? got.pieces[quad]
                     : IS(F16) || IS(BF16) ? got.pieces[quad / 2]
                                           : got.pieces[0];
  return decode_quad(reader, row, piece, place.x, place.y, quad, gain);
}

#define EACH_QUAD [[unroll]]
