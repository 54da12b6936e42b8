// The three ways in which a warp reads the right side of a matmul. Each gives lane 4g + t the 16
// values from 16t of row g, for one step (64 deep) of a strip (8 rows), and zeros past the depth.
//
//   kSteps  the steps of a *chunk*, which `copy` brings into a *slot* of kSlotBytes
//   halves  the values as pairs of the projection's Factor; `floats` gives them unrounded
//   factor  what a column's sums are yet to be multiplied by
//
// With kExperts, a batch is an expert.

/// A chunk of the strip whose first row is result column `column`.
struct Chunk {
  int side;
  int batch;
  int column;
  int number;
  // Where the strip lies, for those that `locate` it.
  long long start;
  long long words;
};

/// What all three have, unless they say otherwise.
struct AnyWeights {
  static constexpr bool kIntegerCodes = false;

  /// Every thread of the CTA calls it before any decodes.
  TN_INLINE void begin() {}
  TN_INLINE void locate(const Arguments&, Chunk&) {}
  TN_INLINE float factor(const Arguments&, int, int, int) { return 1; }
};

TN_INLINE void copy_weights(void* target, long long source, bool wanted) {
  if constexpr (kReadsWeightsOnce) {
    stream_async(target, source, wanted);
  } else {
    copy_async(target, source, wanted);
  }
}

/// Aligned rows of f32, f16 or bf16.
template <class Projection, class Type>
struct PlainWeights : AnyWeights {
  static constexpr int kElementBytes = sizeof(typename Type::Stored);
  static constexpr int kRowBytes = 256;
  static constexpr int kPitch = kRowBytes + 16;  // puts neighbouring rows in other banks
  static constexpr int kSteps = kRowBytes / kElementBytes / 64;
  static constexpr int kSlotBytes = 8 * kPitch;

  TN_INLINE void copy(const Arguments& a, Chunk chunk, int lane, unsigned char* slot) {
    const long long along = (long long)chunk.number * kRowBytes + lane % 16 * 16;
    const bool wanted = along < (long long)a.depth * kElementBytes;
    const long long first = Projection::address(a, chunk.side, chunk.batch) + (wanted ? along : 0);
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const int row = 2 * i + lane / 16;
      const int column = min(chunk.column + row, Projection::columns(a) - 1);
      copy_weights(slot + row * kPitch + lane % 16 * 16,
                   first + column * Projection::pitch(a, chunk.side), wanted);
    }
  }

  TN_INLINE const unsigned char* own(const unsigned char* slot, int step, int lane) {
    return slot + lane / 4 * kPitch + (step * 64 + lane % 4 * 16) * kElementBytes;
  }

  TN_INLINE void halves(const Arguments&, Chunk, const unsigned char* slot, int step, int lane,
                        unsigned (&pairs)[8]) {
    const auto run = *(const Run<unsigned, 8>*)own(slot, step, lane);
    memcpy(pairs, run.at, sizeof(pairs));
  }

  TN_INLINE void floats(const Arguments&, Chunk, const unsigned char* slot, int step, int lane,
                        float (&values)[16]) {
    const auto run = *(const Run<typename Type::Stored, 16>*)own(slot, step, lane);
#pragma unroll
    for (int i = 0; i < 16; ++i) {
      values[i] = Type::widen(run.at[i]);
    }
  }
};

/// Any other operand, straight from global memory through its generated reader.
template <class Projection>
struct DecodedWeights : AnyWeights {
  static constexpr int kSteps = 1;
  static constexpr int kSlotBytes = 0;

  TN_INLINE void copy(const Arguments&, Chunk, int, unsigned char*) {}

  TN_INLINE void floats(const Arguments& a, Chunk chunk, const unsigned char*, int, int lane,
                        float (&values)[16]) {
    constexpr int kRun = Projection::kReadWidth;
    const int column = min(chunk.column + lane / 4, Projection::columns(a) - 1);
#pragma unroll
    for (int start = 0; start < 16; start += kRun) {
      const int k = chunk.number * 64 + lane % 4 * 16 + start;
      float run[kRun] = {};
      if (k < a.depth) {
        Projection::read(a, chunk.side, chunk.batch, column, k, run);
      }
      memcpy(values + start, run, sizeof(run));
    }
  }

  TN_INLINE void halves(const Arguments& a, Chunk chunk, const unsigned char* slot, int step,
                        int lane, unsigned (&pairs)[8]) {
    float values[16];
    floats(a, chunk, slot, step, lane, values);
#pragma unroll
    for (int j = 0; j < 8; ++j) {
      pairs[j] = pair_of<typename Projection::Factor>(values[2 * j], values[2 * j + 1]);
    }
  }
};

#ifdef TN_PACKED
/// Gathers are quicker from shared memory, which pays where each weight is used once.
template <class Format>
TN_INLINE int* shared_table() {
  __shared__ __align__(16) int words[Format::kTableWords];
  return words;
}

/// A layout of packed.cu. A slot holds the chunk's units, and then the strip's row words.
template <class Projection, class Format>
struct PackedWeights : AnyWeights {
  using Layout = PackedLayout<Format>;
  using Lane = Unpacker<Format>;
  static constexpr bool kSharesTable = Layout::kCodebook && kReadsWeightsOnce;
  static constexpr int kSteps = Format::kChunkSteps;
  static constexpr int kChunkBytes = kSteps / Format::kUnitSteps * Format::kUnitBytes;
  static constexpr int kSlotBytes = kChunkBytes + 32;
  static constexpr bool kIntegerCodes = Lane::kIntegers && Layout::kFactorBits > 0;

  TN_INLINE void begin() {
    if constexpr (kSharesTable) {
      for (int i = threadIdx.x; i < Format::kTableWords / 4; i += kThreads) {
        ((uint4*)shared_table<Format>())[i] = ((const uint4*)Format::table())[i];
      }
      __syncthreads();
    }
  }

  /// Experts are packed as one tall matrix.
  TN_INLINE int strip_of(const Arguments& a, int batch, int column) {
    return ((kExperts ? batch * Projection::columns(a) : 0) +
            min(column, Projection::columns(a) - 1)) /
           8;
  }

  TN_INLINE void locate(const Arguments& a, Chunk& chunk) {
    chunk.start = Projection::address(a, chunk.side, 0) +
                  (long long)strip_of(a, chunk.batch, chunk.column) * (int)Layout::strip_bytes(a.depth);
    chunk.words = words(a, chunk.side, chunk.batch, chunk.column);
  }

  TN_INLINE long long address(Chunk chunk) {
    return chunk.start + (unsigned)chunk.number * kChunkBytes;
  }

  /// The last chunk of a strip may be short.
  TN_INLINE int bytes(const Arguments& a, Chunk chunk) {
    return kWholeChunks
               ? kChunkBytes
               : min((int)Layout::strip_bytes(a.depth) - chunk.number * kChunkBytes, kChunkBytes);
  }

  TN_INLINE long long words(const Arguments& a, int side, int batch, int column) {
    return Layout::row_words(Projection::address(a, side, 0), Projection::packed_rows(a), a.depth,
                             strip_of(a, batch, column));
  }

  TN_INLINE void copy(const Arguments& a, Chunk chunk, int lane, unsigned char* slot) {
    const long long units = address(chunk);
#pragma unroll
    for (int start = 0; start < kSlotBytes; start += 512) {
      const int byte = start + lane * 16;
      const bool whole = start + 512 <= kChunkBytes;
      if (whole || byte < kChunkBytes) {
        const bool wanted = kWholeChunks || byte < bytes(a, chunk);
        copy_weights(slot + byte, units + (wanted ? byte : 0), wanted);
      }
    }
    if (lane < 2) {
      copy_weights(slot + kChunkBytes + lane * 16, chunk.words + lane * 16, true);
    }
  }

  TN_INLINE Lane lane_of(const unsigned char* units, int step, int lane) {
    const unsigned char* unit = units + step / Format::kUnitSteps * Format::kUnitBytes;
    if constexpr (kSharesTable) {
      return {unit, step % Format::kUnitSteps, lane, shared_table<Format>()};
    } else {
      return {unit, step % Format::kUnitSteps, lane, Format::table()};
    }
  }

  TN_INLINE void halves(const Arguments&, Chunk, const unsigned char* slot, int step, int lane,
                        unsigned (&pairs)[8]) {
    lane_of(slot, step, lane).halves(field<unsigned>(slot + kChunkBytes, lane / 4), pairs);
  }

  /// Returns the codes' line.
  TN_INLINE unsigned codes(const unsigned char* slot, int step, int lane, unsigned (&pairs)[8]) {
    const Lane own = lane_of(slot, step, lane);
#pragma unroll
    for (int j = 0; j < 8; ++j) {
      pairs[j] = own.codes(j);
    }
    return own.line(field<unsigned>(slot + kChunkBytes, lane / 4));
  }

  /// It undoes the row word.
  TN_INLINE float factor(const Arguments& a, int side, int batch, int column) {
    const long long place = words(a, side, batch, column);
    const unsigned word = global<unsigned>(place)[column % 8];
    const unsigned exponent = Layout::kFactorBits == 0 ? 127
                              : Format::kHalfFactor    ? 127 + 15 - (word >> 26)
                                                       : 254 - (word >> 23);
    return tn_from_bits(exponent << 23) * Format::kGain *
           (Format::kHasRowScale ? Layout::row_scale(place, column % 8) : 1);
  }
};
#endif

/// Both sides' pairs, as the left fragment of depths 16 * slice and on.
TN_INLINE void fragment_of(const unsigned (&pairs)[2][8], int slice, unsigned (&fragment)[4]) {
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    fragment[i] = pairs[i % 2][2 * slice + i / 2];
  }
}
