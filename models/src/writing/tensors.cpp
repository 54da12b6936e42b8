// Which tensors a written file has, and their conversion on a device.
#include <algorithm>
#include <cmath>

#include "error.hpp"
#include "families/gguf_model.hpp"
#include "files/magnitudes.hpp"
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

Conversion rope_divisors(std::vector<float> values) {
  const auto divisors = std::make_shared<std::vector<float>>(std::move(values));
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
  if (RopeSettings rope = model.rope.settings_for_gguf(); !rope.divisors.empty()) {
    all.push_back(rope_divisors(std::move(rope.divisors)));
  }
  const bool pairs = model.family.interleaved_in_gguf;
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

/// Refuses weights that are too large for an f16, or for the f16 scale of a block.
void require_in_range(const Model& model, const Conversion& conversion, int64_t first_row,
                      int64_t rows, const Weight& target) {
  const Weight& source = conversion.source;
  const bool bounded = target.type == TENON_TYPE_F16 || target.format != 0;
  if (!bounded || (source.type == target.type && source.format == target.format)) {
    return;
  }
  constexpr float kLargestF16 = 65504;
  const float largest_code = target.format == TENON_FORMAT_Q8_0   ? 127
                             : target.format == TENON_FORMAT_Q4_0 ? 8
                                                                  : 1;
  std::vector<float> peaks;
  for (int64_t row = first_row; row < first_row + rows; ++row) {
    block_peaks(source, row, peaks);
    if (const float peak = std::ranges::max(peaks); peak > kLargestF16 * largest_code) {
      refuse(model.path, "the tensor ", conversion.name, " reaches ", peak, ", which ",
             tensor_type_of(target).name, " cannot hold: use the type bf16");
    }
  }
}

GgufKeys keys_of(const Model& model, const Target& target) {
  GgufKeys keys;
  bool marked = true;
  if (model.from_folder) {
    add_settings(model, keys);
    add_tokenizer(model, keys);
  } else {
    const Gguf source(model.path);
    marked = !written_by_release_1_0(source);
    keys.encoded = source.encoded_keys();
    std::erase_if(keys.encoded, [](const auto& each) {
      return each.first.starts_with("split.") || each.first.starts_with("quantize.") ||
             each.first == "general.alignment";
    });
  }
  if (marked) {
    keys.set_count("tenon.version", 1);
  }
  keys.set_count("general.file_type", target.file_type);
  keys.set_count("general.quantization_version", 2);
  return keys;
}

/// A GGUF file in a model's folder is no part of the model, but may be an earlier output.
void require_no_input(const Model& model, const std::filesystem::path& path) {
  for (const std::string& file : model.files()) {
    if (std::error_code absent; !(model.from_folder && file.ends_with(".gguf")) &&
                                std::filesystem::equivalent(file, path, absent)) {
      refuse(path, "cannot be written: it is the input ", file, "; name another file");
    }
  }
}

}  // namespace

void write_model(const Context& context, const Model& model, std::string_view type,
                 const std::filesystem::path& path) {
  const Target& target = target_named(type);
  require_no_input(model, path);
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
      require_in_range(model, each, first, count, tensors[number].second);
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
  model.inputs.require_same();
  writer.finish();
}

}  // namespace tenon::models
