// A cube takes a block of one row's tokens, and nothing is sorted. Each token gets a key of 22
// bits, which says how far it lies below the best. Top-k and top-p each find the last key to keep
// from two histograms: one of the keys' high bits, and one of the low bits within the bin that was
// found. Probabilities are counted as integers, so the order of the atomics does not change a
// result.
#include "sampling/kernels.hpp"

#include <algorithm>
#include <bit>
#include <cfloat>
#include <cmath>

#include "sampling/cube.hpp"
#include "tenon/program.hpp"

namespace tenon::models {
namespace {

constexpr int64_t kMostUnits = 256;
constexpr int64_t kBlockTokens = 1024;
constexpr int64_t kBinBits = 11;
constexpr int64_t kBins = 1 << kBinBits;
constexpr int64_t kLastKey = kBins * kBins - 1;
/// The keys reach down to e⁻³² of the best token's probability, and over 128 logits at most.
constexpr double kKeyExponents = 32;
constexpr double kKeyLogits = 128;
constexpr double kLeastExponent = -80;
constexpr float kRowMass = 0x1p30;
constexpr size_t kWord = sizeof(int32_t);

/// Each makes one histogram.
enum Pass : int64_t { kCoarseCounts, kFineCounts, kCoarseMasses, kFineMasses, kPassCount };

/// What each kernel hands to the next about a row.
enum SearchField : int64_t { kPeak, kMassOfPeak, kLowKey, kHighKey, kTarget, kSearchFields };

struct RowShape {
  int64_t vocabulary;
  int64_t units;
  int64_t blocks = (vocabulary + kBlockTokens - 1) / kBlockTokens;
};

/// Buffer 0 has the picks, and buffer 1 the logits.
class RowKernel : public CubeProgram {
 public:
  RowKernel(RowShape shape, int64_t cubes_in_row) : CubeProgram(shape.units), shape_(shape) {
    row_ = cube() / static_cast<double>(cubes_in_row);
    block_ = cast(cube() % static_cast<double>(cubes_in_row), TENON_TYPE_I32);
  }

 protected:
  Term in_row(int64_t length, Term index) const {
    return row_ * static_cast<double>(length) + cast(index, TENON_TYPE_I64);
  }
  Term setting(size_t byte) {
    return words_[in_row(sizeof(DevicePick) / kWord, integer(static_cast<int64_t>(byte / kWord)))];
  }
  Term real_setting(size_t byte) { return bitcast(setting(byte), TENON_TYPE_F32); }

  /// The places in a block that fall to this unit.
  std::vector<Term> own_places() {
    std::vector<Term> places;
    for (int64_t first = 0; first < kBlockTokens; first += shape_.units) {
      places.push_back(unit() + integer(first));
    }
    return places;
  }
  /// Past the vocabulary it is -infinity.
  Term logit_of(Term token) {
    const Term last = integer(shape_.vocabulary - 1);
    const Term logit = logits_[in_row(shape_.vocabulary, minimum(token, last))];
    return select(token <= last, logit, real(-INFINITY));
  }
  Term exponent(Term logit, Term best) {
    const Term below = logit - maximum(best, -FLT_MAX);
    return maximum(below * real_setting(offsetof(DevicePick, inverse_temperature)), kLeastExponent);
  }
  Term weight(Term logit, Term best) { return sdk::apply(TENON_IR_EXP, exponent(logit, best)); }
  void by_first_unit(const Block& body) { when(equal(unit(), 0), body); }

  RowShape shape_;
  Memory words_ = buffer(0, TENON_TYPE_I32);
  Memory logits_ = buffer(1, TENON_TYPE_F32);
  Term row_;
  Term block_;
};

/// Writes the adjusted logits, and each block's best logit and sum of weights. It also empties the
/// histograms.
class AdjustKernel : public RowKernel {
 public:
  explicit AdjustKernel(RowShape shape) : RowKernel(shape, shape.blocks) {
    for (const Term place : own_places()) {
      scores_.store(place, minimum(logit_of(first_ + place), FLT_MAX));
    }
    sync(TENON_SCOPE_CUBE);
    adjust();
    sync(TENON_SCOPE_CUBE);
    summarize(mask_and_store());
    loop(block_ * integer(shape.units) + unit(), integer(kPassCount * kBins),
         integer(shape.blocks * shape.units),
         [&](Term bin) { histograms_.store(in_row(kPassCount * kBins, bin), integer(0)); });
  }

 private:
  void adjust() {
    constexpr int64_t kStride = sizeof(Adjustment) / kWord;
    const Term start = setting(offsetof(DevicePick, adjustments_start)) + unit() * kStride;
    const Term end = setting(offsetof(DevicePick, adjustments_end));
    loop(start, end, integer(shape_.units * kStride), [&](Term at) {
      const auto member = [&](size_t byte) {
        return bitcast(words_[at + integer(static_cast<int64_t>(byte / kWord))], TENON_TYPE_F32);
      };
      const Term place = words_[at] - first_;
      when((place >= 0) & (place < kBlockTokens), [&] {
        const Term biased = scores_[place] + member(offsetof(Adjustment, bias));
        const Term divisor = member(offsetof(Adjustment, divisor));
        const Term divided = select(biased > 0, biased / divisor, biased * divisor);
        scores_.store(place, minimum(divided - member(offsetof(Adjustment, penalty)), FLT_MAX));
      });
    });
  }

  std::vector<Term> mask_and_store() {
    const Term mask = setting(offsetof(DevicePick, mask_start));
    std::vector<Term> own;
    for (const Term place : own_places()) {
      const Term token = first_ + place;
      const Term exists = token < integer(shape_.vocabulary);
      const Term masked = exists & (mask > 0);
      const Term bits = words_[select(masked, mask + token / 32, integer(0))];
      own.push_back(select(masked & equal(bits >> token & 1, 0), real(-INFINITY), scores_[place]));
      when(exists, [&] { adjusted_.store(in_row(shape_.vocabulary, token), own.back()); });
    }
    return own;
  }

  void summarize(const std::vector<Term>& own) {
    Term best = own[0];
    for (const Term score : own) {
      best = maximum(best, score);
    }
    best = peak(best);
    Term total = real(0);
    for (const Term score : own) {
      total = total + weight(score, best);
    }
    total = sum(total);
    by_first_unit([&] {
      summaries_.store(in_row(shape_.blocks, block_) * 2, best);
      summaries_.store(in_row(shape_.blocks, block_) * 2 + 1, total);
    });
  }

  Memory adjusted_ = buffer(2, TENON_TYPE_F32);
  Memory summaries_ = buffer(3, TENON_TYPE_F32);
  Memory histograms_ = buffer(4, TENON_TYPE_I32);
  Memory scores_ = shared(TENON_TYPE_F32, kBlockTokens);
  Term first_ = block_ * kBlockTokens;
};

/// Its buffer 2 has what the kernel before it knew.
class SearchKernel : public RowKernel {
 protected:
  using RowKernel::RowKernel;

  Term real_field(SearchField field) { return bitcast(search_[field], TENON_TYPE_F32); }
  Term key(Term logit) {
    const Term below = (real_field(kPeak) - logit) * real_setting(offsetof(DevicePick, key_scale));
    return maximum(minimum(cast(below, TENON_TYPE_I32), kLastKey), 0);
  }
  Term mass(Term logit) {
    return cast(weight(logit, real_field(kPeak)) * real_field(kMassOfPeak) + 0.5, TENON_TYPE_I32);
  }
  /// 0 for a token that a filter drops.
  Term kept_mass(Term logit) {
    const Term likely =
        exponent(logit, real_field(kPeak)) >= real_setting(offsetof(DevicePick, least_exponent));
    return select(likely & (key(logit) <= search_[kHighKey]), mass(logit), integer(0));
  }
  /// The least whole number above a share, in 2⁻³¹, of a total.
  static Term above_share(Term share, Term total) {
    const Term product = cast(share, TENON_TYPE_I64) * cast(total, TENON_TYPE_I64);
    return cast(product >> 31, TENON_TYPE_I32) + 1;
  }
  Term limit_of(int64_t pass) {
    return setting(pass < kCoarseMasses ? offsetof(DevicePick, top_k)
                                        : offsetof(DevicePick, top_p));
  }
  Term bin_of(int64_t pass, Term bin) {
    return in_row(kPassCount * kBins, bin + integer(pass * kBins));
  }
  std::vector<Term> own_logits() {
    std::vector<Term> own;
    for (const Term place : own_places()) {
      own.push_back(logit_of(block_ * kBlockTokens + place));
    }
    return own;
  }

  void load_search() {
    const Memory earlier = buffer(2, TENON_TYPE_I32);
    for (int64_t field = 0; field < kSearchFields; ++field) {
      search_.store(field, earlier[in_row(kSearchFields, integer(field))]);
    }
  }
  void store_search(const Memory& later) {
    when(equal(block_, 0) & equal(unit(), 0), [&] {
      for (int64_t field = 0; field < kSearchFields; ++field) {
        later.store(in_row(kSearchFields, integer(field)), search_[field]);
      }
    });
  }

  /// Narrows the range of keys by the histogram of a pass. Each cube does that for itself.
  void narrow_by(int64_t pass, const Memory& histograms) {
    const bool coarse = pass % 2 == 0;
    const auto target_of = [&](Term total) {
      if (!coarse) {
        return search_[kTarget];
      }
      return pass == kCoarseCounts ? limit_of(pass) : above_share(limit_of(pass), total);
    };
    when(limit_of(pass) > 0, [&] {
      const Found found =
          find(kBins, [&](Term bin) { return histograms[bin_of(pass, bin)]; }, target_of);
      const Term low = coarse ? found.index * kBins : integer(0);
      const Term high = coarse ? low + (kBins - 1) : search_[kLowKey] + found.index;
      search_.store(kLowKey, low);
      search_.store(kHighKey, minimum(high, search_[kHighKey]));
      search_.store(kTarget, found.rest);
    });
  }

  Memory search_ = local(TENON_TYPE_I32, kSearchFields);
};

class HistogramKernel : public SearchKernel {
 public:
  HistogramKernel(RowShape shape, int64_t pass) : SearchKernel(shape, shape.blocks) {
    const std::vector<Term> own = own_logits();
    if (pass == 0) {
      start_search();
    } else {
      load_search();
      narrow_by(pass - 1, histograms_);
    }
    store_search(buffer(3, TENON_TYPE_I32));
    when(limit_of(pass) > 0, [&] { count(own, pass); });
  }

 private:
  void start_search() {
    const Memory summaries = buffer(2, TENON_TYPE_F32);
    const Memory own = local(TENON_TYPE_F32);
    const auto each_block = [&](const Body& body) {
      loop(unit(), integer(shape_.blocks), integer(shape_.units),
           [&](Term block) { body(in_row(shape_.blocks, block) * 2); });
    };
    own.store(0, real(-INFINITY));
    each_block([&](Term at) { own.store(0, maximum(own[0], summaries[at])); });
    const Term best = peak(own[0]);
    own.store(0, real(0));
    each_block(
        [&](Term at) { own.store(0, own[0] + summaries[at + 1] * weight(summaries[at], best)); });
    search_.store(kPeak, bitcast(best, TENON_TYPE_I32));
    search_.store(kMassOfPeak, bitcast(kRowMass / sum(own[0]), TENON_TYPE_I32));
    search_.store(kHighKey, integer(kLastKey));
  }

  /// First within the cube, so that the row's histogram gets one atomic for each bin.
  void count(const std::vector<Term>& own, int64_t pass) {
    const auto each_bin = [&](const Body& body) {
      loop(unit(), integer(kBins), integer(shape_.units), body);
    };
    each_bin([&](Term bin) { bins_.store(bin, integer(0)); });
    sync(TENON_SCOPE_CUBE);
    for (const Term logit : own) {
      const Term at = key(logit);
      const Term amount = pass < kCoarseMasses ? integer(1) : mass(logit);
      when((amount > 0) & (at >= search_[kLowKey]) & (at <= search_[kHighKey]), [&] {
        bins_.atomic(TENON_IR_ATOMIC_ADD, pass % 2 == 0 ? at >> kBinBits : at % kBins, amount);
      });
    }
    sync(TENON_SCOPE_CUBE);
    each_bin([&](Term bin) {
      const Term amount = bins_[bin];
      when(amount > 0, [&] { histograms_.atomic(TENON_IR_ATOMIC_ADD, bin_of(pass, bin), amount); });
    });
  }

  Memory histograms_ = buffer(4, TENON_TYPE_I32);
  Memory bins_ = shared(TENON_TYPE_I32, kBins);
};

/// Writes the mass that the filters leave in each block.
class BlockMassKernel : public SearchKernel {
 public:
  explicit BlockMassKernel(RowShape shape) : SearchKernel(shape, shape.blocks) {
    const Memory masses = buffer(5, TENON_TYPE_I32);
    const std::vector<Term> own = own_logits();
    load_search();
    narrow_by(kPassCount - 1, buffer(3, TENON_TYPE_I32));
    store_search(buffer(4, TENON_TYPE_I32));
    Term total = integer(0);
    for (const Term logit : own) {
      total = total + kept_mass(logit);
    }
    total = sum(total);
    by_first_unit([&] { masses.store(in_row(shape.blocks, block_), total); });
  }
};

/// One cube for each row finds the block that the draw falls in, and then the token.
class DrawKernel : public SearchKernel {
 public:
  explicit DrawKernel(RowShape shape) : SearchKernel(shape, 1) {
    const Memory masses = buffer(3, TENON_TYPE_I32);
    const Memory tokens = buffer(4, TENON_TYPE_I32);
    load_search();
    const Term draw = setting(offsetof(DevicePick, draw));
    const Found block = find(
        shape.blocks, [&](Term each) { return masses[in_row(shape.blocks, each)]; },
        [&](Term total) { return above_share(draw, total); });
    const Term first = block.index * kBlockTokens;
    const Found place = find(
        kBlockTokens, [&](Term each) { return kept_mass(logit_of(first + each)); },
        [&](Term) { return block.rest; });
    const Term best = real_field(kPeak);
    const Term failure = select(best <= -FLT_MAX, integer(kNoneAllowed), integer(kNotNumbers));
    by_first_unit(
        [&] { tokens.store(row_, select(best > -FLT_MAX, first + place.index, failure)); });
  }
};

int32_t in_31_bits(double share) {
  return static_cast<int32_t>(std::min(share * 0x1p31, double{INT32_MAX}));
}

}  // namespace

DevicePick DevicePick::of(const Pick& pick) {
  // At this temperature only the best tokens have a mass, and a draw of 0 takes the first of them.
  constexpr double kColdest = 1e-30;
  const SamplingSettings& settings = pick.settings;
  const bool greedy = settings.greedy();
  const double temperature = greedy ? kColdest : std::max(settings.temperature, kColdest);
  const double reach = std::min(kKeyExponents * temperature, kKeyLogits);
  return {static_cast<float>(1 / temperature),
          static_cast<float>(kLastKey / reach),
          static_cast<float>(std::log(settings.min_p)),
          greedy ? 0 : static_cast<int32_t>(std::max<int64_t>(settings.top_k, 0)),
          greedy || settings.top_p == 1 ? 0 : std::max(in_31_bits(settings.top_p), 1),
          greedy ? 0 : in_31_bits(pick.draw)};
}

bool runs_sampling_kernels(const TenonDeviceInfo& device) {
  constexpr uint64_t kSharedBytes = (kBins + 2 * kMostUnits + 4) * kWord;
  return (device.features & TENON_FEATURE_ATOMICS) != 0 &&
         device.shared_memory_bytes >= kSharedBytes &&
         std::min(device.max_cube_size_x, device.max_units_per_cube) >= 32;
}

Value picked_tokens(const Value& logits, const Value& words, int64_t most_rows,
                    const TenonDeviceInfo& device) {
  const Graph graph = Graph::of(logits);
  const Dim rows = logits.shape()[0];
  const int64_t widest =
      std::bit_floor(std::min(device.max_cube_size_x, device.max_units_per_cube));
  const RowShape shape{logits.shape()[1].factor, std::min(widest, kMostUnits)};
  const auto run = [&](const char* name, const RowKernel& kernel, int64_t cubes_in_row,
                       std::vector<Value> inputs, std::vector<ProgramOutput> outputs) {
    inputs.insert(inputs.begin(), words);
    Dim units = rows;
    units.factor *= cubes_in_row * shape.units;
    return launch(graph, kernel, {name, inputs, outputs, units, {shape.units, 1, 1}});
  };
  const ProgramOutput search{TENON_TYPE_I32, {rows, int64_t{kSearchFields}}};
  const ProgramOutput histograms{
      .state = graph.state("histograms", TENON_TYPE_I32, {most_rows, kPassCount, kBins})};

  const std::vector<Value> adjusted = run(
      "adjust", AdjustKernel(shape), shape.blocks, {logits},
      {{TENON_TYPE_F32, logits.shape()}, {TENON_TYPE_F32, {rows, shape.blocks, 2}}, histograms});
  Value known = adjusted[1];
  for (int64_t pass = 0; pass < kPassCount; ++pass) {
    known = run("histogram", HistogramKernel(shape, pass), shape.blocks, {adjusted[0], known},
                {search, histograms})[0];
  }
  const std::vector<Value> blocks =
      run("block_masses", BlockMassKernel(shape), shape.blocks,
          {adjusted[0], known, histograms.state}, {search, {TENON_TYPE_I32, {rows, shape.blocks}}});
  return run("draw", DrawKernel(shape), 1, {adjusted[0], blocks[0], blocks[1]},
             {{TENON_TYPE_I32, {rows}}})[0];
}

}  // namespace tenon::models
