// Nearly every change to a byte breaks a protobuf's lengths, so ONNX models are changed by field.
#include <array>
#include <cstring>
#include <random>

#include "onnx.pb-c.h"
#include "targets.hpp"
#include "tenon/onnx.h"

namespace tenon::fuzz {
namespace {

/// One value in a parsed model. Those of a list have its length.
struct Place {
  const ProtobufCFieldDescriptor* field;
  char* value;
  size_t* length;
};

size_t size_of(ProtobufCType type) {
  switch (type) {
    case PROTOBUF_C_TYPE_BYTES:
      return sizeof(ProtobufCBinaryData);
    case PROTOBUF_C_TYPE_INT32:
    case PROTOBUF_C_TYPE_FLOAT:
    case PROTOBUF_C_TYPE_ENUM:
      return 4;
    default:
      return 8;
  }
}

void collect(ProtobufCMessage* message, std::vector<Place>& places) {
  char* base = reinterpret_cast<char*>(message);
  for (const auto& field : std::span(message->descriptor->fields, message->descriptor->n_fields)) {
    const bool listed = field.label == PROTOBUF_C_LABEL_REPEATED;
    const bool chosen = (field.flags & PROTOBUF_C_FIELD_FLAG_ONEOF) != 0;
    const bool pointer =
        field.type == PROTOBUF_C_TYPE_MESSAGE || field.type == PROTOBUF_C_TYPE_STRING;
    char* quantifier = base + field.quantifier_offset;
    auto* length = listed ? reinterpret_cast<size_t*>(quantifier) : nullptr;
    char* first = listed ? *reinterpret_cast<char**>(base + field.offset) : base + field.offset;
    const size_t count = listed    ? *length
                         : chosen  ? *reinterpret_cast<uint32_t*>(quantifier) == field.id
                         : pointer ? *reinterpret_cast<void**>(first) != nullptr
                                   : *reinterpret_cast<int*>(quantifier) != 0;
    for (size_t i = 0; i < count; ++i) {
      places.push_back({&field, first + i * size_of(field.type), length});
      if (field.type == PROTOBUF_C_TYPE_MESSAGE) {
        collect(*reinterpret_cast<ProtobufCMessage**>(places.back().value), places);
      }
    }
  }
}

void change(const std::vector<Place>& places, std::mt19937_64& random) {
  constexpr std::array<int64_t, 10> kEdges{INT64_MAX, INT64_MIN, INT32_MAX, INT32_MIN, 1LL << 32,
                                           1LL << 62, 1 << 20,   1 << 27,   4096,      255};
  const int64_t number = random() % 3 == 0 ? kEdges.at(random() % kEdges.size())
                                           : static_cast<int64_t>(random() % 16) - 3;
  const auto [field, value, length] = places[random() % places.size()];
  const Place& other = places[random() % places.size()];
  if (length != nullptr && *length > 0 && random() % 4 == 0) {
    --*length;
  } else if (field->name == std::string_view("op_type")) {
    const char* op = tenon_onnx_op(random() % 200);
    *reinterpret_cast<const char**>(value) = op != nullptr ? op : "Add";
  } else if (field->type == PROTOBUF_C_TYPE_STRING) {
    *reinterpret_cast<const char**>(value) =
        other.field->type == field->type ? *reinterpret_cast<const char**>(other.value) : "";
  } else if (field->type == PROTOBUF_C_TYPE_BYTES) {
    const auto [count, bytes] = *reinterpret_cast<ProtobufCBinaryData*>(value);
    if (const size_t size = count % 8 == 0 ? 8 : 4; count >= size) {
      std::memcpy(bytes + random() % (count / size) * size, &number, size);
    }
  } else if (field->type == PROTOBUF_C_TYPE_FLOAT) {
    *reinterpret_cast<float*>(value) =
        static_cast<float>(number) / static_cast<float>(random() % 3);
  } else if (field->type != PROTOBUF_C_TYPE_MESSAGE) {
    std::memcpy(value, &number, size_of(field->type));
  }
}

}  // namespace

std::string changed_onnx(std::string_view input, unsigned seed) {
  // A change loses or shares pointers, so the parser's memory is kept in a list.
  std::vector<std::vector<std::max_align_t>> memory;
  ProtobufCAllocator allocator{[](void* kept, size_t bytes) -> void* {
                                 return static_cast<decltype(memory)*>(kept)
                                     ->emplace_back(bytes / sizeof(std::max_align_t) + 1)
                                     .data();
                               },
                               [](void*, void*) {}, &memory};
  Onnx__ModelProto* model = onnx__model_proto__unpack(
      &allocator, input.size(), reinterpret_cast<const uint8_t*>(input.data()));
  std::vector<Place> places;
  if (model != nullptr) {
    collect(&model->base, places);
  }
  if (places.empty()) {
    return "";
  }
  std::mt19937_64 random(seed);
  for (uint64_t count = 1 + random() % 2; count > 0; --count) {
    change(places, random);
  }
  std::string output(onnx__model_proto__get_packed_size(model), '\0');
  onnx__model_proto__pack(model, reinterpret_cast<uint8_t*>(output.data()));
  return output;
}

}  // namespace tenon::fuzz
