// Generates a WeightReader's two functions: which words a piece needs, and how they become codes.
#include <numeric>
#include <utility>

#include "../fields.hpp"
#include "tenon/sdk/gpu/weights.hpp"

namespace tenon::sdk::gpu {
namespace {

constexpr int32_t kEachByte = 0x01010101;

/// A place in one of a block's two parts, for each piece of the block.
struct Places {
  bool rest = false;
  std::vector<int64_t> numbers{};

  Places operator/(int64_t divisor) const {
    Places divided = *this;
    std::ranges::for_each(divided.numbers, [&](int64_t& number) { number /= divisor; });
    return divided;
  }
  auto operator<=>(const Places&) const = default;
};

/// `count` words that one instruction loads, into the words of a PieceWords from `slot` on.
struct Load {
  Places places;  // in units of all its words
  int count = 1;
  int slot = 0;
};

/// Four neighbouring fields of `width` bits, each moved to a byte of its own.
Term spread(Term fields, int width) {
  if (width == 1) {
    return fields * 0x00204081 & kEachByte;
  }
  const Term pairs = (fields | fields << (16 - 2 * width)) & ((1 << 2 * width) - 1) * 0x10001;
  return (pairs | pairs << (8 - width)) & ((1 << width) - 1) * kEachByte;
}

/// Replaces each byte by its level. Products choose between neighbours, and masks between the rest.
/// On an H200 this is a tenth to a quarter faster than a table in memory with each byte's two
/// levels.
Term look_up(std::span<const int8_t> levels, Term codes) {
  const size_t half = levels.size() / 2;
  const Term upper = codes >> std::countr_zero(half) & kEachByte;
  if (half == 1) {
    const int64_t first = static_cast<uint8_t>(levels[0]);
    return upper * static_cast<double>(static_cast<uint8_t>(levels[1]) - first) +
           static_cast<double>(first * kEachByte);
  }
  const Term lower = look_up(levels.first(half), codes);
  return lower ^ ((lower ^ look_up(levels.last(half), codes)) & upper * 255);
}

/// The same for twice the values of E2M1, raised by 12, which follow a rule.
Term raised_e2m1(Term codes) {
  const Term large = codes >> 2 & kEachByte;
  const Term twice =
      (codes & 7 * kEachByte) + (codes & large * 3) + 2 * (large & codes & codes >> 1);
  const Term flip = (codes >> 3 & kEachByte) * 15;
  return (twice ^ flip) + 12 * kEachByte - flip;
}

class Unpacker {
 public:
  explicit Unpacker(const WeightReader& reader) : reader_(reader), format_(reader.format) {
    std::set<Places> words;
    for (const Field& field : format_.fields()) {
      for (const Slice& slice : field.slices) {
        for (int i = 0; slice.width > 0 && i < reader.piece_values(); ++i) {
          const Places bits = bits_at(slice, field.span, i / run_, i % run_);
          words.insert(bits / word_bits(bits));
        }
      }
    }
    for (const Places& word : words) {
      add_load(word, words);
    }
  }

  std::string fetch(Dialect dialect) {
    std::string code;
    std::vector<Term> numbers;
    for (const Load& load : loads_) {
      const int word = word_bits(load.places) / 8;
      const WeightReader::Array& array = array_of(load.places);
      // A word that is not aligned is put together from smaller loads.
      const int bytes = std::min(load.count * word, array.alignment);
      const int count = load.count * word / bytes;
      const int of_block = array.pitch / bytes;
      const Term first = block_ * of_block + of_piece(load.places, 1 << 30) * count;
      for (int number = 0; number < count; ++number) {
        const std::string name = text("loaded", numbers.size());
        code += text("const ", bytes > 4 ? "tn_" + access_name(bytes) : "tn_uint", " ", name,
                     " = tn_fetch(", access_name(bytes), ", ", bytes,
                     load.places.rest ? ", row.rest, t" : ", row.wide, t",
                     numbers.emplace_back(first + number).index, ");\n");
        for (int i = 0; i < load.count; ++i) {
          code +=
              text("got.words[", load.slot + i, "] |= ", name,
                   bytes > 4 ? text(".", "xyzw"[i]) : text(" << ", 8 * number * bytes, "u"), ";\n");
        }
      }
    }
    const Expression all{builder_.instructions(), {}};
    return text(emit(all, dialect, {.inputs = {"piece"}}).statements,
                "PieceWords got = tn_no_words();\n", code, "return got;");
  }

  std::string unpack(Dialect dialect, int part) {
    part_ = part;
    std::vector<Term> results{quad(0), quad(1), quad(2), quad(3)};
    for (const Field& field : {format_.factor, format_.scales, format_.offset, format_.minima}) {
      results.push_back(field ? number_of(field, stored(field)) : builder_.integer(1));
    }
    SourceNames names{.inputs = {"piece"}, .table_word = [](const std::string& number) {
                        return text("TN_CAST(int, tn_fetch(bits32, 4, row.table, ", number, "))");
                      }};
    for (int slot = 0; slot < slots_; ++slot) {
      names.inputs.push_back(text("TN_CAST(int, got.words[", slot, "])"));
    }
    const Emitted emitted = emit(builder_.finish(results), dialect, names);
    const auto as = [&](std::string_view type, int number) {
      return text("TN_CAST(", type, ", ", emitted.results[number], ")");
    };
    const auto product = [&](const Field& field, const std::string& widen, int number) {
      return text(widen, "(", as("tn_uint", number), ")",
                  field ? " * " + as("float", number + 1) : "");
    };
    const bool e2m1 = format_.levels == kTwiceE2M1;
    const bool is_signed =
        format_.has_levels() ? !e2m1 : format_.has_integers() && format_.codes.bits() == 8;
    return text(emitted.statements, "const Codes codes = {{", as("tn_uint", 0), ", ",
                as("tn_uint", 1), ", ", as("tn_uint", 2), ", ", as("tn_uint", 3), "}, ",
                is_signed ? "true, 0" : text("false, ", e2m1 ? 12 : format_.codes.zero), ", ",
                format_.has_integers() ? format_.top() : 0, ", ",
                format_.factor ? product(format_.scales, factor_widening(format_), 4) : "1.0f",
                format_.gain != 1 ? text(" * ", format_.gain, "f, ") : ", ",
                format_.offset ? product(format_.minima, "tn_decode_f16", 6) : "0.0f",
                "};\nreturn codes;\n");
  }

 private:
  const WeightReader::Array& array_of(const Places& places) const {
    return places.rest ? reader_.rest : reader_.wide;
  }

  /// A rest has narrower words if its size is odd. Scales that lie apart are loaded one by one.
  int word_bits(const Places& places) const {
    const int rest = format_.id == TENON_FORMAT_SCALED ? reader_.rest.alignment
                                                       : format_.bytes - format_.wide_bytes();
    return places.rest ? 8 * std::gcd(rest, 4) : 32;
  }

  /// Where a slice has its bits for value number `value` of a part.
  Places bits_at(const Slice& slice, int span, int part, int value) const {
    const int byte = slice.first / 8 - format_.wide_start();
    Places places{byte < 0 || byte >= format_.wide_bytes()};
    for (int piece = 0; piece < pieces_; ++piece) {
      places.numbers.push_back(slice.bit((reader_.run_of(piece, part) * run_ + value) / span) -
                               int64_t{8} * array_of(places).start);
    }
    return places;
  }

  const Load* find_load(const Places& word) const {
    const auto found = std::ranges::find_if(
        loads_, [&](const Load& load) { return load.places == word / load.count; });
    return found == loads_.end() ? nullptr : &*found;
  }

  /// The widest aligned load of which more than half is wanted.
  void add_load(const Places& word, const std::set<Places>& wanted) {
    int count = word_bits(word) == 32 ? std::max(array_of(word).alignment / 4, 1) : 1;
    const auto beside = [&](const Places& other) { return other / count == word / count; };
    while (count > 1 && 2 * std::ranges::count_if(wanted, beside) <= count) {
      count /= 2;
    }
    if (find_load(word) == nullptr) {
      loads_.push_back({word / count, count, std::exchange(slots_, slots_ + count)});
    }
  }

  Term of_piece(const Places& places, int64_t modulus) {
    return affine(piece_, pieces_, [&](int64_t piece) { return places.numbers[piece] % modulus; });
  }

  /// The word that holds these bits.
  Term word_at(const Places& bits) {
    const Places word = bits / word_bits(bits);
    const Load& load = *find_load(word);
    const auto member = [&](int64_t number) {
      return builder_.input(1 + load.slot + number % load.count, TENON_TYPE_I32);
    };
    Term chosen = member(word.numbers[0]);
    for (std::set<int64_t> seen{word.numbers[0] % load.count};
         const int64_t number : word.numbers) {
      if (seen.insert(number % load.count).second) {
        const Term wanted = builder_.integer(number % load.count);
        chosen = select(equal(of_piece(word, load.count), wanted), member(number), chosen);
      }
    }
    return chosen;
  }

  Term read(const Places& bits, int width) {
    return bits_of(word_at(bits), of_piece(bits, word_bits(bits)), width);
  }

  /// A byte for each of the four entries around that of a value.
  Term four_entries(const Field& field, int value) {
    return joined(field, [&](const Slice& slice) {
      const Places bits = bits_at(slice, field.span, part_, value);
      return slice.bytewise() ? word_at(bits) >> of_piece(bits, 8) &
                                    builder_.integer(((int64_t{1} << slice.width) - 1) * kEachByte)
                              : spread(read(bits, 4 * slice.width), slice.width);
    });
  }

  Term stored(const Field& field, int value = 0) {
    const Places first = bits_at(field.slices[0], field.span, part_, value);
    // Joining four entries at once lets both parts of a piece share that work.
    if (field.slices[1].width > 0 && field.bytewise() && word_bits(first) == 32) {
      return bits_of(four_entries(field, value), of_piece(first / 8, 4) * 8, 8);
    }
    return joined(field, [&](const Slice& slice) {
      return read(bits_at(slice, field.span, part_, value), slice.width);
    });
  }

  Term codebook_quad(int number) {
    const Term code = stored(format_.codes, 4 * number);
    const Term levels = builder_.table_load(format_.codes.span == 4 ? code : code * 2 + number % 2);
    const Term signs = stored(format_.signs, 4 * number);
    if (format_.nudges()) {
      const Term top = builder_.integer(int64_t{128} * kEachByte);
      return ((levels ^ top) + kEachByte - signs * (2 * kEachByte)) ^ top;
    }
    const Term negative = spread(eight_signs(format_.signs, signs) >> number % 2 * 4 & 15, 1);
    return (levels ^ negative * 255) + negative;
  }

  Term quad(int number) {
    const Field& field = format_.codes;
    if (format_.has_codebook()) {
      return codebook_quad(number);
    }
    if (field.bits() >= 8) {
      return word_at(bits_at(field.slices[0], 1, part_, number * run_ / 4));
    }
    const Term codes = four_entries(field, 4 * number);
    return format_.levels == kTwiceE2M1 ? raised_e2m1(codes)
           : format_.has_levels()       ? look_up(format_.levels, codes)
                                        : (codes ^ field.flip * kEachByte) * field.step;
  }

  const WeightReader& reader_;
  const Format& format_;
  const int run_ = reader_.run_values();
  const int pieces_ = format_.block / reader_.piece_values();  // in a block
  ExpressionBuilder builder_;
  const Term piece_ = builder_.input(0, TENON_TYPE_I32) & (pieces_ - 1);
  const Term block_ = builder_.input(0, TENON_TYPE_I32) >>
                      std::countr_zero(static_cast<unsigned>(pieces_));
  std::vector<Load> loads_;
  int slots_ = 0;
  int part_ = 0;
};

}  // namespace

void WeightReader::define(Source& source) const {
  source.include("codes");
  if (!source.first_use("fetch_" + name)) {
    return;
  }
  const Dialect dialect = source.plan.target.dialect;
  Unpacker unpacker(*this);
  source.function("PieceWords", "fetch_" + name, "WeightRow row, int piece",
                  unpacker.fetch(dialect));
  source.function(
      "Codes", "unpack_" + name, "WeightRow row, PieceWords got, int piece, int part",
      (partner > 0 ? text("if (part != 0) {\n", unpacker.unpack(dialect, 1), "}\n") : "") +
          unpacker.unpack(dialect, 0));
}

}  // namespace tenon::sdk::gpu
