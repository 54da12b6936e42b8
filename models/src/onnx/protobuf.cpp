#include "onnx/protobuf.hpp"

#include <algorithm>

#include "files/limits.hpp"

namespace tenon::models::onnx {
namespace {

constexpr const char* kDamaged = "it is no ONNX file, or it is damaged or cut short";

/// Each function takes something from the front of `bytes`.
class Wire {
 public:
  explicit Wire(const std::string& file) : file_(file) {}

 protected:
  static bool is_last(char byte) { return static_cast<uint8_t>(byte) < 128; }

  std::string_view take(std::string_view& bytes, uint64_t count) const {
    if (count > bytes.size()) {
      refuse(file_, kDamaged);
    }
    const std::string_view taken = bytes.substr(0, count);
    bytes.remove_prefix(count);
    return taken;
  }

  uint64_t varint(std::string_view& bytes) const {
    uint64_t value = 0;
    for (int shift = 0; shift < 64; shift += 7) {
      const char byte = take(bytes, 1)[0];
      value |= uint64_t{static_cast<uint8_t>(byte) % 128U} << shift;
      if (is_last(byte)) {
        return value;
      }
    }
    refuse(file_, kDamaged);
  }

  /// Passes over a field's value, and returns it if it is one with a length.
  std::string_view payload(uint64_t wire_type, std::string_view& bytes) const {
    switch (wire_type) {
      case PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED:
        return take(bytes, varint(bytes));
      case PROTOBUF_C_WIRE_TYPE_VARINT:
        varint(bytes);
        return {};
      case PROTOBUF_C_WIRE_TYPE_32BIT:
      case PROTOBUF_C_WIRE_TYPE_64BIT:
        take(bytes, wire_type == PROTOBUF_C_WIRE_TYPE_32BIT ? 4 : 8);
        return {};
      default:
        refuse(file_, kDamaged);
    }
  }

  const std::string& file_;
};

/// The parser has no limits of its own: it recurses into each message, and takes far more memory
/// for a field than the field's bytes. So this walks the wire format first, and builds nothing.
class Census : Wire {
 public:
  using Wire::Wire;

  void walk(std::string_view bytes, const ProtobufCMessageDescriptor* schema, uint64_t depth) {
    limits::kOnnxDepth.check(depth, file_);
    uint64_t axes = 0;
    while (!bytes.empty()) {
      limits::kOnnxFields.check(++fields_, file_);
      const uint64_t tag = varint(bytes);
      const std::string_view content = payload(tag % 8, bytes);
      const ProtobufCFieldDescriptor* field =
          protobuf_c_message_descriptor_get_field(schema, static_cast<uint32_t>(tag / 8));
      if (field == nullptr) {
        continue;
      }
      if (field->type == PROTOBUF_C_TYPE_MESSAGE) {
        walk(content, static_cast<const ProtobufCMessageDescriptor*>(field->descriptor), depth + 1);
      } else if (field->type == PROTOBUF_C_TYPE_STRING) {
        limits::kString.check(content.size(), file_);
      } else if (schema == &onnx__tensor_proto__descriptor && field->id == kDims) {
        // A packed list has a byte without the top bit at the end of each number.
        axes += content.empty() ? 1 : std::ranges::count_if(content, is_last);
        limits::kRank.check(axes, file_);
      }
    }
  }

 private:
  static constexpr uint32_t kDims = 1;

  uint64_t fields_ = 0;
};

/// The parser copies all that it reads. So this takes the raw data out of a model's initializers.
class Lightener : Wire {
 public:
  using Wire::Wire;

  std::string lightened(std::string_view bytes, size_t depth = 0) {
    // The numbers of the fields graph, initializer and raw_data.
    constexpr std::array<uint64_t, 3> kPath{7, 5, 9};
    std::string kept;
    while (!bytes.empty()) {
      const char* start = bytes.data();
      const uint64_t tag = varint(bytes);
      const std::string_view content = payload(tag % 8, bytes);
      if (tag != kPath[depth] * 8 + PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED) {
        kept.append(start, bytes.data());
      } else if (depth + 1 == kPath.size()) {
        raw_data.back() = content;
      } else {
        raw_data.resize(raw_data.size() + depth);
        const std::string inner = lightened(content, depth + 1);
        kept += encoded(tag) + encoded(inner.size()) + inner;
      }
    }
    return kept;
  }

  std::vector<std::string_view> raw_data;  // of each initializer

 private:
  static std::string encoded(uint64_t number) {
    return number < 128 ? std::string(1, static_cast<char>(number))
                        : static_cast<char>(number | 128U) + encoded(number / 128);
  }
};

}  // namespace

Parsed parse(const std::string& name, std::string_view bytes, bool copies_weights) {
  Census(name).walk(bytes, &onnx__model_proto__descriptor, 1);
  Lightener lightener(name);
  const std::string light = copies_weights ? "" : lightener.lightened(bytes);
  bytes = copies_weights ? bytes : light;
  errno = 0;
  Onnx__ModelProto* model = onnx__model_proto__unpack(
      nullptr, bytes.size(), reinterpret_cast<const uint8_t*>(bytes.data()));
  if (model == nullptr && errno == ENOMEM) {
    throw std::bad_alloc();
  }
  if (model == nullptr) {
    refuse(name, kDamaged);
  }
  Parsed parsed{
      {model, [](Onnx__ModelProto* all) { onnx__model_proto__free_unpacked(all, nullptr); }}};
  for (size_t i = 0; i < lightener.raw_data.size() && i < model->graph->n_initializer; ++i) {
    if (!lightener.raw_data[i].empty()) {
      parsed.left_in_place[model->graph->initializer[i]] = lightener.raw_data[i];
    }
  }
  return parsed;
}

}  // namespace tenon::models::onnx
