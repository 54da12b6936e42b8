// Which tensors a written file has, and their conversion on a device.
#include <algorithm>
#include <cmath>

#include "error.hpp"
#include "tenon/tenon.hpp"
#include "writing/writing.hpp"

namespace tenon::models {
namespace {

/// The values that are converted at once.
constexpr int64_t kPieceValues = 1 << 23;

struct Target {
  std::string_view name;
  int64_t file_type;  // GGUF's number for a file of mostly this
  TenonType type;
  TenonFormat format;
};

constexpr std::array<Target, 4> kTargets{{{"q8_0", 7, TENON_TYPE_F32, TENON_FORMAT_Q8_0},
                                          {"q4_0", 2, TENON_TYPE_F32, TENON_FORMAT_Q4_0},
                                          {"f16", 1, TENON_TYPE_F16, 0},
                                          {"bf16", 32, TENON_TYPE_BF16, 0}}};

const Target& target_named(std::string_view name) {
  const auto same = [](char a, char b) { return a == std::tolower(static_cast<unsigned char>(b)); };
  const auto* found = std::ranges::find_if(
      kTargets, [&](const Target& each) { return std::ranges::equal(each.name, name, same); });
  require(found != kTargets.end(), "the type \"", name,
          "\" cannot be written; these can: q8_0, q4_0, f16, bf16");
  return *found;
}

/// A tensor of the file, and where it comes from.
struct Conversion {
  std::string name;
  Weight source;
  bool transposed = false;
  /// The rows of a head, if each is to stand beside the one that RoPE pairs it with.
  int64_t paired_rows = 0;

  Weight written(const Target& target) const {
    Weight weight{TENON_TYPE_F32, 0, source.shape, {}, {}, {}};
    if (transposed) {
      std::ranges::reverse(weight.shape);
    }
    if (weight.shape.size() == 2 && !name.starts_with("position_embd.")) {
      weight.type = target.type;
      weight.format = target.format;
      if (weight.shape[1] % tensor_type_of(weight).block != 0) {
        weight.type = TENON_TYPE_F16;
        weight.format = 0;
      }
    }
    return weight;
  }

  int64_t place_of(int64_t row) const {
    const int64_t half = paired_rows / 2;
    return half == 0 ? row
                     : row / paired_rows * paired_rows + row % half * 2 + row % paired_rows / half;
  }
};

/// GGUF keeps the scaling of Llama 3 as what each frequency is divided by.
Conversion rope_divisors(const Rope& rope) {
  RopeSettings plain = rope.settings;
  plain.type = "default";
  const auto divisors = std::make_shared<std::vector<float>>(Rope::from(plain, "").frequencies);
  std::ranges::transform(*divisors, rope.frequencies, divisors->begin(), std::divides());
  return {"rope_freqs.weight",
          {TENON_TYPE_F32,
           0,
           {std::ssize(*divisors)},
           {reinterpret_cast<const char*>(divisors->data()), divisors->size() * sizeof(float)},
           divisors,
           "F32"}};
}

std::vector<Conversion> conversions_of(const Model& model) {
  std::vector<Conversion> all;
  if (!model.from_folder) {
    for (const auto& [name, weight] : model.weights) {
      all.push_back({name, weight});
    }
    return all;
  }
  if (model.rope.settings.type == "llama3") {
    all.push_back(rope_divisors(model.rope));
  }
  const bool pairs = model.architecture == "llama" || model.architecture == "mistral" ||
                     model.architecture == "smollm3";
  for (int64_t layer = 0; layer < std::ssize(model.layers); ++layer) {
    for (const auto& [stem, unused] : model.family.names) {
      const size_t mark = stem.find('#');
      for (const std::string_view suffix : {".weight", ".bias"}) {
        std::string name = text(stem, suffix);
        const auto found = model.weights.find(model.name_in_files(name, layer));
        if (found == model.weights.end() || (mark == std::string::npos && layer > 0)) {
          continue;
        }
        const bool of_layer = mark != std::string::npos;
        all.push_back(
            {of_layer ? name.replace(mark, 1, std::to_string(layer)) : name, found->second,
             of_layer && model.family.transposed_in_folders && found->second.shape.size() == 2,
             pairs && (stem.ends_with(".attn_q") || stem.ends_with(".attn_k")) ? model.head_size
                                                                               : 0});
      }
    }
  }
  return all;
}

/// Rows of `length` values, from one type to another.
std::vector<std::byte> convert(const Context& context, const Stream& stream,
                               const Conversion& conversion, std::string_view rows, int64_t count,
                               const Weight& target) {
  const Weight& source = conversion.source;
  const auto bytes = std::as_bytes(std::span(rows));
  if (source.type == target.type && source.format == target.format && !conversion.transposed) {
    return {bytes.begin(), bytes.end()};
  }
  const int64_t length = source.shape.size() > 1 ? source.shape.back() : 1;
  const Tensor stored = source.format != 0
                            ? Tensor(context, TENON_TYPE_U8, {count, std::ssize(rows) / count})
                            : Tensor(context, source.type, {count, length});
  stored.write(bytes);
  Value x = stream.value(stored);
  x = source.format != 0 ? quantized(Scheme::gguf(source.format), length, x) : x;
  x = conversion.transposed ? transpose(x) : x;
  x = target.format != 0 ? values_of(quantize(x, Scheme::gguf(target.format)))
                         : cast(x, target.type);
  const Tensor result = x.tensor();
  std::vector<std::byte> converted(result.bytes());
  result.read(std::span(converted));
  return converted;
}

GgufKeys keys_of(const Model& model, const Target& target) {
  GgufKeys keys;
  if (model.from_folder) {
    add_settings(model, keys);
    add_tokenizer(model, keys);
  } else {
    keys.encoded = Gguf(model.path).encoded_keys();
    std::erase_if(keys.encoded, [](const auto& each) {
      return each.first.starts_with("split.") || each.first.starts_with("quantize.") ||
             each.first == "general.alignment";
    });
  }
  keys.set_count("general.file_type", target.file_type);
  keys.set_count("general.quantization_version", 2);
  return keys;
}

}  // namespace

void write_model(const Context& context, const Model& model, std::string_view type,
                 const std::filesystem::path& path) {
  const Target& target = target_named(type);
  const std::vector<Conversion> conversions = conversions_of(model);
  std::vector<std::pair<std::string, Weight>> tensors;
  uint64_t total = 0;
  for (const Conversion& each : conversions) {
    tensors.emplace_back(each.name, each.written(target));
    total += each.source.bytes.size();
  }
  GgufWriter writer(path, keys_of(model, target), tensors);
  const Stream stream(context);
  uint64_t done = 0;
  for (size_t number = 0; number < conversions.size(); ++number) {
    const Conversion& each = conversions[number];
    const Shape& shape = each.source.shape;
    int64_t rows = 1;
    for (const int64_t size :
         std::span(shape).first(shape.size() > 1 ? shape.size() - 1 : shape.size())) {
      rows *= size;
    }
    const int64_t row_bytes = std::ssize(each.source.bytes) / std::max<int64_t>(rows, 1);
    const int64_t piece =
        each.transposed || shape.size() < 2
            ? rows
            : std::max<int64_t>(kPieceValues / std::max<int64_t>(shape.back(), 1), 1);
    for (int64_t first = 0; first < rows && row_bytes > 0; first += piece) {
      context.report("writing", done, total);
      const int64_t count = std::min(piece, rows - first);
      const std::vector<std::byte> bytes = convert(
          context, stream, each, each.source.bytes.substr(first * row_bytes, count * row_bytes),
          count, tensors[number].second);
      const size_t size = bytes.size() / count;
      for (int64_t row = 0; row < count; row += each.paired_rows > 0 ? 1 : count) {
        writer.write(
            number, each.place_of(first + row) * size,
            std::span(bytes).subspan(row * size, each.paired_rows > 0 ? size : bytes.size()));
      }
      done += count * row_bytes;
    }
    // The header and the RoPE divisors, which come first, say all that is checked.
    if (number == 0 && model.from_folder) {
      require_same_settings(model, writer.partial_path());
      require_same_tokenizer(model, writer.partial_path());
    }
  }
  context.report("writing", total, total);
  writer.finish();
}

}  // namespace tenon::models
