// Which tensors a written file has, and their conversion on a device.
#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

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
constexpr int64_t kPartValues = 1 << 23;

/// The others stay in F32, as llama.cpp needs: they are small, and a router's rounding would change
/// the choice of experts.
bool is_large_matrix(std::string_view name, const Shape& shape) {
  const auto names = [&](std::string_view part) { return name.find(part) != name.npos; };
  const std::array exact{"position_embd.", "ffn_gate_inp", "norm", "conv1d.", ".conv."};
  return shape.size() >= 2 && name.ends_with(".weight") && std::ranges::none_of(exact, names);
}

/// Its type and shape in the file.
Weight written(const Conversion& conversion, const Model& model, const Mix& mix) {
  Weight weight{TENON_TYPE_F32, 0, conversion.shape, {}, {}, {}};
  if (conversion.keeps_format) {
    weight.format = conversion.format;
  } else if (is_large_matrix(conversion.name, weight.shape)) {
    const TensorType& chosen = mix.type_of(model, conversion.name, weight.shape.back());
    weight.type = chosen.type;
    weight.format = chosen.format;
  }
  return weight;
}

Conversions conversions_of(const Model& model) {
  for (const auto& [name, weight] : model.weights) {
    if (!Conversion::takes(weight)) {
      refuse(model.path, "its quantization_config has already quantized ", name,
             ": run the folder as it is, or convert the model that it was made from");
    }
  }
  if (model.from_folder) {
    return folder_tensors(model);
  }
  Conversions all;
  for (const auto& [name, weight] : model.weights) {
    all.push_back(Conversion::of(name, weight));
  }
  return all;
}

/// A vector's rows are its values.
int64_t rows_in(const Shape& shape) {
  int64_t rows = 1;
  for (const int64_t size :
       std::span(shape).first(shape.size() > 1 ? shape.size() - 1 : shape.size())) {
    rows *= size;
  }
  return rows;
}

/// `count` rows of the source, in the target's type. A quantized target's rows come in f32.
std::vector<std::byte> convert(const Context& context, const Stream& stream, const Weight& source,
                               std::string_view rows, int64_t count, const Weight& target) {
  const auto bytes = std::as_bytes(std::span(rows));
  const int64_t length = source.shape.size() > 1 ? source.shape.back() : 1;
  const Tensor stored = source.format != 0
                            ? Tensor(context, TENON_TYPE_U8, {count, std::ssize(rows) / count})
                            : Tensor(context, source.type, {count, length});
  stored.write(bytes);
  Value x = stream.value(stored);
  x = source.format != 0 ? quantized(Scheme::gguf(source.format), length, x) : x;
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

void require_in_range_of_f16(const Model& model, const std::string& name, const Weight& source,
                             int64_t first_row, int64_t rows) {
  constexpr float kLargestF16 = 65504;
  std::vector<float> peaks;
  for (int64_t row = first_row; row < first_row + rows; ++row) {
    block_peaks(source, row, peaks);
    if (const float peak = std::ranges::max(peaks); peak > kLargestF16) {
      refuse(model.path, "the tensor ", name, " reaches ", peak,
             ", which F16 cannot hold: use the type bf16");
    }
  }
}

struct Converter {
  const Context& context;
  const Model& model;
  const Importance& importance;
  const Stream stream{context};

  /// `skipped` rows of the tensor lie before those of the piece `source`.
  std::vector<std::byte> rows(const std::string& name, const Weight& source, int64_t skipped,
                              int64_t first, int64_t count, const Weight& target) const {
    const int64_t row_bytes = std::ssize(source.bytes) / rows_in(source.shape);
    const std::string_view stored = source.bytes.substr(first * row_bytes, count * row_bytes);
    if (source.type == target.type && source.format == target.format) {
      const auto bytes = std::as_bytes(std::span(stored));
      return {bytes.begin(), bytes.end()};
    }
    if (target.type == TENON_TYPE_F16 && source.type != TENON_TYPE_F16) {
      require_in_range_of_f16(model, name, source, first, count);
    }
    std::vector<std::byte> plain = convert(context, stream, source, stored, count, target);
    if (target.format == 0) {
      return plain;
    }
    return encode(context, model, name, plain, target,
                  importance.of(name, target.shape, skipped + first));
  }

  /// Calls `write(bytes)` for one part of the tensor after another. A part lies within a
  /// piece, since each expert has an importance of its own.
  template <class Write>
  void run(const Conversion& conversion, const Weight& target, Write write) const {
    int64_t skipped = 0;
    for (int64_t number = 0; number < conversion.piece_count; ++number) {
      const Weight source = conversion.piece(number);
      const int64_t count = source.bytes.empty() ? 0 : rows_in(source.shape);
      const int64_t length = source.shape.size() < 2 ? 1 : source.shape.back();
      const int64_t step = std::max<int64_t>(kPartValues / std::max<int64_t>(length, 1), 1);
      for (int64_t first = 0; first < count; first += step) {
        write(rows(conversion.name, source, skipped, first, std::min(step, count - first), target));
      }
      skipped += count;
    }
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
  require_no_input(model, options.importance, path);
  const auto importance =
      options.importance != nullptr ? Importance(options.importance) : Importance();
  const Conversions conversions = conversions_of(model);
  std::vector<std::pair<std::string, Weight>> tensors;
  std::vector<uint64_t> sizes;
  uint32_t requantized = 0;
  for (const Conversion& each : conversions) {
    const Weight& target = tensors.emplace_back(each.name, written(each, model, mix)).second;
    const TensorType& type = tensor_type_of(target);
    sizes.push_back(stored_bytes(target.shape, type.block, type.block_bytes, path, each.name));
    requantized += target.format != 0 && each.format != 0 && target.format != each.format ? 1 : 0;
  }
  importance.require_fit(tensors);
  GgufWriter writer(path, keys_of(model, mix), tensors);
  const Converter converter{context, model, importance};
  // Progress counts the source's bytes, in proportion to those that are written.
  uint64_t total = 0;
  for (const auto& [name, weight] : model.weights) {
    total += weight.file_bytes();
  }
  const double scale =
      static_cast<double>(total) / std::accumulate(sizes.begin(), sizes.end(), 1.0);
  double done = 0;
  bool is_checked = !model.from_folder;
  context.report("writing", 0, total);
  for (size_t number = 0; number < conversions.size(); ++number) {
    // The header and RoPE's tensors say all that is checked.
    if (!is_checked && !conversions[number].name.starts_with("rope_")) {
      require_same_settings(model, writer.partial_path());
      require_same_tokenizer(model, writer.partial_path());
      is_checked = true;
    }
    uint64_t offset = 0;
    converter.run(conversions[number], tensors[number].second,
                  [&](const std::vector<std::byte>& bytes) {
                    writer.write(number, std::exchange(offset, offset + bytes.size()), bytes);
                    done += scale * static_cast<double>(bytes.size());
                    context.report("writing", std::min(static_cast<uint64_t>(done), total), total);
                  });
  }
  context.report("writing", total, total);
  model.inputs.require_same();
  writer.finish();
  return requantized;
}

}  // namespace tenon::models
