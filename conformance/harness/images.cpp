#include "harness/images.hpp"

#include <algorithm>
#include <cmath>
#include <iomanip>
#include <sstream>

#include "tenon/sdk/error.hpp"
#include "tenon/sdk/formats/gguf.hpp"

namespace tenon::conformance {
namespace {

using reference::Number;
using sdk::text;

/// Not the poison, or a stray write of what was computed from an input's guard would not show.
constexpr uint8_t kAroundOutputs = 0xfe;

reference::Memory memory_of(Images& images) {
  const auto origin = [](Image& image) { return image.bytes.data() + image.origin; };
  return {origin(images[0]), origin(images[1]), origin(images[2])};
}

Images blank_images(const Problem& problem, const sdk::Value& value) {
  int64_t first = 0;
  int64_t end = 0;
  for (const std::vector<int64_t>& symbols : problem.launches) {
    if (const sdk::Geometry geometry = value.at(symbols); geometry.count() > 0) {
      first = std::min(first, geometry.span().first);
      end = std::max(end, geometry.span().second + 1);
    }
  }
  if (!value.scheme) {
    const int64_t size = sdk::type_bytes(value.type);
    return {Image::guarded(first * size, end * size, value.alignment)};
  }
  const int64_t blocks = sdk::divide_up(end, value.scheme->block);
  const auto scales = [](TenonType type, int64_t count) {
    const int64_t size = sdk::type_bytes(type);
    return type == TENON_TYPE_NONE ? Image{} : Image::guarded(0, count * size, size);
  };
  return {Image::guarded(0, blocks * value.scheme->block_bytes, value.alignment),
          scales(value.scheme->scale_type, blocks), scales(value.scheme->tensor_scale_type, 1)};
}

void fill_quantized(const TenonScheme& scheme, const Problem::Source& source,
                    const std::vector<int64_t>& offsets, const reference::Memory& memory,
                    Random& random) {
  if (scheme.tensor_scale_type != TENON_TYPE_NONE) {
    reference::store(scheme.tensor_scale_type, memory.tensor_scale, {uniform(0.2, 0.5)(0, random)});
  }
  for (const int64_t offset : offsets) {
    const int64_t number = offset / scheme.block;
    if (offset % scheme.block != 0) {
      continue;
    }
    if (source.blocks.empty()) {
      fill_random_block(scheme, memory, number, random);
      continue;
    }
    const int64_t start = number * scheme.block_bytes;
    std::copy_n(&source.blocks[start % source.blocks.size()], scheme.block_bytes,
                memory.data + start);
  }
}

std::string show(TenonType type, const Number& number) {
  std::ostringstream out;
  out << std::setprecision(9) << number.value;
  return reference::is_real(type) ? out.str() : text(number.integer);
}

std::string coordinates(const std::vector<int64_t>& shape, int64_t element) {
  std::string joined;
  for (size_t axis = shape.size(); axis-- > 0; element /= shape[axis]) {
    joined = text(element % shape[axis], joined.empty() ? "" : ", ", joined);
  }
  return text("[", joined, "]");
}

uint32_t first_entry(const uint8_t* block, const sdk::Field& field) {
  uint32_t bits = 0;
  for (int place = 0; const sdk::Slice& slice : field.slices) {
    for (int bit = slice.first; bit < slice.first + slice.width; ++bit) {
      bits |= (block[bit / 8] >> bit % 8 & 1U) << place++;
    }
  }
  return bits;
}

void set_entry(uint8_t* block, const sdk::Field& field, int entry, uint32_t bits) {
  for (const sdk::Slice& slice : field.slices) {
    for (int64_t bit = slice.bit(entry); bit < slice.bit(entry) + slice.width; ++bit, bits /= 2) {
      block[bit / 8] = (block[bit / 8] & ~(1U << bit % 8)) | bits % 2 << bit % 8;
    }
  }
}

}  // namespace

void rescale_block(const TenonScheme& scheme, const reference::Memory& memory, int64_t number,
                   double factor) {
  uint8_t* block = memory.data + number * scheme.block_bytes;
  const sdk::Format& format = *sdk::find_gguf(scheme.format);
  for (const sdk::Field& field : {format.factor, format.offset}) {
    if (field.bits() == 16) {
      const double value =
          reference::decode_real(TENON_TYPE_F16, first_entry(block, field)) * factor;
      set_entry(block, field, 0, sdk::encode_float(TENON_TYPE_F16, static_cast<float>(value)));
    }
  }
}

void fill_random_block(const TenonScheme& scheme, const reference::Memory& memory, int64_t number,
                       Random& random) {
  const auto scale = [&](double size) {
    return Number{uniform(0.5, 1)(0, random) * size * (random() % 4 == 0 ? -1 : 1)};
  };
  uint8_t* block = memory.data + number * scheme.block_bytes;
  for (uint8_t& byte : std::span(block, scheme.block_bytes)) {
    do {
      byte = static_cast<uint8_t>(random());
    } while (sdk::is_fp8(scheme.value_type) &&
             !(std::fabs(reference::decode_real(scheme.value_type, byte)) <= 448));
  }
  if (const sdk::Format* format = sdk::find_gguf(scheme.format)) {
    const double size = format->scales ? 0x1p-10 : 0x1p-6;
    for (const sdk::Field& field : {format->factor, format->offset}) {
      for (int entry = 0; field && entry < format->block / field.span; ++entry) {
        const uint32_t bits =
            field.bits() == 16
                ? sdk::encode_float(TENON_TYPE_F16, static_cast<float>(scale(size).value))
            : format->factor_type == TENON_TYPE_E8M0 ? 122 + random() % 3
                                                     : random() % 48;
        set_entry(block, field, entry, bits);
      }
    }
  }
  if (scheme.scale_type != TENON_TYPE_NONE) {
    const double size = random() % 2 == 0 ? 0x1p-4 : 0x1p-5;
    reference::store(scheme.scale_type, memory.scales + number * sdk::type_bytes(scheme.scale_type),
                     scale(size));
  }
}

void verify_elements(const TenonValue& value, int32_t operand, sdk::SymbolValues symbols,
                     const reference::Array& expected, const uint8_t* data) {
  const int64_t size = sdk::type_bytes(value.type);
  const TenonType as = value.type == TENON_TYPE_BOOL ? TenonType{TENON_TYPE_U8} : value.type;
  const std::vector<int64_t> offsets = reference::offsets_of(value, symbols);
  for (int64_t i = 0; i < std::ssize(offsets); ++i) {
    const Number& due = expected.elements[i];
    const Number got = reference::load(as, data + offsets[i] * size);
    if (!reference::acceptable(value.type, due, got)) {
      throw Failure(text("element ", coordinates(expected.shape, i), " of v", operand, " is ",
                         show(value.type, got), ", and should be ", show(value.type, due),
                         " within ", show(TENON_TYPE_F32, {due.error})));
    }
  }
}

Image Image::guarded(int64_t first, int64_t end, int64_t alignment) {
  const int64_t origin = sdk::round_up(kGuardBytes - first, 256) + alignment % 256;
  return {Bytes(origin + end + kGuardBytes, kPoison), origin};
}

Expectation::Expectation(const Problem& problem, size_t launch, uint64_t seed)
    : problem_(problem), abi_(problem.request), symbols_(problem.launches[launch]) {
  for (size_t i = 0; i < problem.request.operand_count(); ++i) {
    const TenonValue& value = abi_.get()->values[i];
    const Problem::Source& source = problem.sources[i];
    const reference::Memory memory =
        memory_of(before_.emplace_back(blank_images(problem, problem.request.values[i])));
    Random random(seed + i * 1000 + (value.role == TENON_ROLE_CONSTANT ? 0 : launch));
    const std::vector<int64_t> offsets = reference::offsets_of(value, symbols_);
    if (value.scheme != nullptr && !problem.request.writes(static_cast<int32_t>(i))) {
      fill_quantized(*value.scheme, source, offsets, memory, random);
    }
    if (value.scheme == nullptr && problem.request.writes(static_cast<int32_t>(i))) {
      const int64_t size = sdk::type_bytes(value.type);
      std::ranges::fill(before_.back()[0].bytes, kAroundOutputs);
      std::ranges::for_each(offsets, [&](int64_t offset) {
        std::fill_n(memory.data + offset * size, size, kPoison);
      });
    }
    const Fill& fill = source.by_launch.empty() ? source.fill : source.by_launch[launch];
    std::vector<double> reals;
    while (fill && reals.size() < offsets.size()) {
      reals.push_back(fill(std::ssize(reals), random));
    }
    // Under a broadcast the first element wins, so that a constant is the same at every size.
    for (size_t j = reals.size(); j-- > 0;) {
      const double real = reals[j];
      const int64_t whole = real >= 0x1p63 ? INT64_MAX : std::llrint(real);
      reference::store(value.type, memory.data + offsets[j] * sdk::type_bytes(value.type),
                       {real, 0, whole});
    }
  }
  bytes_after_ = before_;
  std::vector<reference::Memory> memory;
  std::ranges::transform(bytes_after_, std::back_inserter(memory), memory_of);
  results_ =
      reference::evaluate(*abi_.get(), memory, symbols_, problem.correlated, problem.program);

  for (const auto& [operand, known] : problem.known) {
    for (size_t i = 0; i < results_[operand].elements.size(); ++i) {
      const double due = known[i % known.size()];
      const double got = results_[operand].elements[i].value;
      const bool agrees = std::isfinite(due) ? std::fabs(got - due) <= 1e-3 * std::fabs(due)
                                             : got == due || (std::isnan(got) && std::isnan(due));
      if (!agrees) {
        throw std::logic_error("the suite's reference disagrees with a known result");
      }
    }
  }
}

// Checks each element, and puts back the bytes that were in its place, so that only strays remain.
void Expectation::verify_and_undo(int32_t operand, Bytes& after) const {
  const TenonValue& value = abi_.get()->values[operand];
  const Image& before = before_[home_of(problem_.request, operand)][0];
  verify_elements(value, operand, symbols_, results_[operand], &after[before.origin]);
  const int64_t size = sdk::type_bytes(value.type);
  for (const int64_t offset : reference::offsets_of(value, symbols_)) {
    const int64_t at = before.origin + offset * size;
    std::copy_n(&before.bytes[at], size, &after[at]);
  }
}

void Expectation::verify(int32_t operand, std::span<const Bytes> after) const {
  const sdk::Request& request = problem_.request;
  const bool written = request.writes(operand);
  constexpr std::array<std::string_view, 3> kParts{"data", "scales", "tensor scale"};
  for (size_t part = 0; part < after.size(); ++part) {
    Bytes got = after[part];
    if (written && !request.values[operand].scheme && part == 0) {
      verify_and_undo(operand, got);
    }
    const Image& due = bytes_after_[home_of(request, operand)][part];
    const auto wrong = std::ranges::mismatch(got, due.bytes);
    if (wrong.in1 == got.end()) {
      continue;
    }
    const std::string place =
        text("byte ", wrong.in1 - got.begin() - due.origin, " of the ", kParts[part], " of v",
             operand, " is ", *wrong.in1, ", and should be ", *wrong.in2);
    if (written && request.values[operand].scheme) {
      throw Failure(place);
    }
    throw Failure(text(written ? "a write outside an output: " : "an input was changed: ", place));
  }
}

}  // namespace tenon::conformance
