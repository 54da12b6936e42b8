// Which tensors a written file has, and their conversion on a device.
#include <algorithm>
#include <cmath>

#include "error.hpp"
#include "files/magnitudes.hpp"
#include "model/gguf_model.hpp"
#include "tenon/tenon.hpp"
#include "writing/importance.hpp"
#include "writing/mixes.hpp"
#include "writing/writing.hpp"

namespace tenon::models {
namespace {

/// The values that are converted at once.
constexpr int64_t kPieceValues = 1 << 23;

/// The others stay in F32, as llama.cpp needs: they are small, and a router's rounding would change
/// the choice of experts.
bool is_large_matrix(std::string_view name, const Shape& shape) {
  const auto names = [&](std::string_view part) { return name.find(part) != name.npos; };
  const std::array exact{"position_embd.", "ffn_gate_inp", "norm", "conv1d.", ".conv."};
  return shape.size() >= 2 && name.ends_with(".weight") && std::ranges::none_of(exact, names);
}

/// A tensor of the file, and where it comes from.
struct Conversion {
  std::string name;
  Weight source;
  bool transposed = false;
  /// The rows of a head, if each is to stand beside the one that RoPE pairs it with.
  int64_t paired_rows = 0;

  Weight written(const Model& model, const Mix& mix) const {
    Weight weight{TENON_TYPE_F32, 0, source.shape, {}, {}, {}};
    if (transposed) {
      std::ranges::reverse(weight.shape);
    }
    if (is_large_matrix(name, weight.shape)) {
      const TensorType& chosen = mix.type_of(model, name, weight.shape.back());
      weight.type = chosen.type;
      weight.format = chosen.format;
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
  if (const Rope* rope = model.first_rope();
      rope != nullptr && !rope->settings_for_gguf().divisors.empty()) {
    all.push_back(rope_divisors(rope->settings_for_gguf().divisors));
  }
  const bool pairs = model.family.interleaved_in_gguf;
  for (int64_t layer = 0; layer < std::ssize(model.layers); ++layer) {
    const int64_t head_size = model.layers[layer].attention()->head_size;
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
             pairs && (stem.ends_with(".attn_q") || stem.ends_with(".attn_k")) ? head_size : 0});
      }
    }
  }
  return all;
}

/// `count` rows of the source, in the target's type. A quantized target's rows come in f32.
std::vector<std::byte> convert(const Context& context, const Stream& stream,
                               const Conversion& conversion, std::string_view rows, int64_t count,
                               const Weight& target) {
  const Weight& source = conversion.source;
  const auto bytes = std::as_bytes(std::span(rows));
  const int64_t length = source.shape.size() > 1 ? source.shape.back() : 1;
  const Tensor stored = source.format != 0
                            ? Tensor(context, TENON_TYPE_U8, {count, std::ssize(rows) / count})
                            : Tensor(context, source.type, {count, length});
  stored.write(bytes);
  Value x = stream.value(stored);
  x = source.format != 0 ? quantized(Scheme::gguf(source.format), length, x) : x;
  x = conversion.transposed ? transpose(x) : x;
  const Tensor result = cast(x, target.type).tensor();
  std::vector<std::byte> converted(result.bytes());
  result.read(std::span(converted));
  return converted;
}

std::vector<std::byte> encode(const Context& context, const Model& model, const std::string& name,
                              std::span<const std::byte> floats, const Weight& target,
                              std::span<const float> importance) {
  const TensorType& type = tensor_type_of(target);
  const uint64_t count = floats.size() / sizeof(float);
  std::vector<std::byte> blocks(count / type.block * type.block_bytes);
  if (tenon_format_encode(context.get(), target.format,
                          reinterpret_cast<const float*>(floats.data()),
                          count / target.shape.back(), target.shape.back(), importance.data(),
                          blocks.data()) != TENON_OK) {
    refuse(model.path, "the tensor ", name, ": ", tenon_last_error(), ": use the type bf16");
  }
  return blocks;
}

void require_in_range_of_f16(const Model& model, const Conversion& conversion, int64_t first_row,
                             int64_t rows) {
  constexpr float kLargestF16 = 65504;
  std::vector<float> peaks;
  for (int64_t row = first_row; row < first_row + rows; ++row) {
    block_peaks(conversion.source, row, peaks);
    if (const float peak = std::ranges::max(peaks); peak > kLargestF16) {
      refuse(model.path, "the tensor ", conversion.name, " reaches ", peak,
             ", which F16 cannot hold: use the type bf16");
    }
  }
}

struct Converter {
  const Context& context;
  const Model& model;
  const Importance& importance;
  const Stream stream{context};

  std::vector<std::byte> rows(const Conversion& conversion, int64_t first, int64_t count,
                              int64_t row_bytes, const Weight& target) const {
    const Weight& source = conversion.source;
    const std::string_view stored = source.bytes.substr(first * row_bytes, count * row_bytes);
    if (source.type == target.type && source.format == target.format && !conversion.transposed) {
      const auto bytes = std::as_bytes(std::span(stored));
      return {bytes.begin(), bytes.end()};
    }
    if (target.type == TENON_TYPE_F16 && source.type != TENON_TYPE_F16) {
      require_in_range_of_f16(model, conversion, first, count);
    }
    std::vector<std::byte> plain = convert(context, stream, conversion, stored, count, target);
    if (target.format == 0) {
      return plain;
    }
    return encode(context, model, conversion.name, plain, target,
                  importance.of(conversion.name, target.shape, first));
  }
};

GgufKeys keys_of(const Model& model, const Mix& mix) {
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
  keys.set_count("general.file_type", mix.file_type());
  keys.set_count("general.quantization_version", 2);
  return keys;
}

/// A GGUF file in a model's folder is no part of the model, but may be an earlier output.
void require_no_input(const Model& model, const char* importance,
                      const std::filesystem::path& path) {
  std::vector<std::string> inputs = model.files();
  std::erase_if(inputs, [&](const std::string& file) {
    return model.from_folder && file.ends_with(".gguf");
  });
  if (importance != nullptr) {
    inputs.emplace_back(importance);
  }
  for (const std::string& file : inputs) {
    if (std::error_code absent; std::filesystem::equivalent(file, path, absent)) {
      refuse(path, "cannot be written: it is the input ", file, "; name another file");
    }
  }
}

}  // namespace

uint32_t write_model(const Context& context, const Model& model, const TenonWriteOptions& options,
                     const std::filesystem::path& path) {
  const Mix mix(options.type, options.pure != 0);
  if (model.from_folder && !model.family.convertible) {
    refuse(model.path, "a folder of the architecture ", model.architecture,
           " cannot be written as GGUF: convert it with llama.cpp, and quantize that file");
  }
  require_no_input(model, options.importance, path);
  const auto importance =
      options.importance != nullptr ? Importance(options.importance) : Importance();
  const std::vector<Conversion> conversions = conversions_of(model);
  std::vector<std::pair<std::string, Weight>> tensors;
  uint64_t total = 0;
  uint32_t requantized = 0;
  for (const Conversion& each : conversions) {
    tensors.emplace_back(each.name, each.written(model, mix));
    total += each.source.bytes.size();
    const TenonFormat format = tensors.back().second.format;
    requantized += format != 0 && each.source.format != 0 && format != each.source.format ? 1 : 0;
  }
  importance.require_fit(tensors);
  GgufWriter writer(path, keys_of(model, mix), tensors);
  const Converter converter{context, model, importance};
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
    // Each expert has an importance of its own.
    const int64_t piece =
        each.transposed || shape.size() < 2 ? rows
        : shape.size() > 2
            ? shape[shape.size() - 2]
            : std::max<int64_t>(kPieceValues / std::max<int64_t>(shape.back(), 1), 1);
    for (int64_t first = 0; first < rows && row_bytes > 0; first += piece) {
      context.report("writing", done, total);
      const int64_t count = std::min(piece, rows - first);
      const std::vector<std::byte> bytes =
          converter.rows(each, first, count, row_bytes, tensors[number].second);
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
  return requantized;
}

}  // namespace tenon::models
