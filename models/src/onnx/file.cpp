#include "onnx/file.hpp"

#include <algorithm>
#include <atomic>
#include <bit>
#include <charconv>
#include <cstring>
#include <set>

#include "error.hpp"
#include "onnx/external_data.hpp"
#include "onnx/inlining.hpp"
#include "onnx/promotions.hpp"
#include "onnx/protobuf.hpp"

namespace tenon::models::onnx {
namespace {

std::string or_empty(const char* field) { return field != nullptr ? field : ""; }

/// A file may give an enumeration any number, which C++ may not load as that type.
template <class Enumeration>
int32_t number_in(const Enumeration& field) {
  return std::bit_cast<int32_t>(field);
}

bool is_own_domain(const char* domain) {
  return or_empty(domain).empty() || or_empty(domain) == "ai.onnx";
}

std::string op_name(const char* domain, const char* type, const char* overload) {
  return (is_own_domain(domain) ? "" : text(domain, ".")) + or_empty(type) +
         (or_empty(overload).empty() ? "" : text(":", overload));
}

Port port_of(const Onnx__ValueInfoProto& info) {
  const bool is_tensor =
      info.type != nullptr && info.type->value_case == ONNX__TYPE_PROTO__VALUE_TENSOR_TYPE;
  Port port{or_empty(info.name),
            ElementType::numbered(is_tensor ? info.type->tensor_type->elem_type : 0)};
  if (const Onnx__TensorShapeProto* shape = is_tensor ? info.type->tensor_type->shape : nullptr) {
    port.has_shape = true;
    for (const Onnx__TensorShapeProto__Dimension* size : std::span(shape->dim, shape->n_dim)) {
      const bool fixed = size->value_case == ONNX__TENSOR_SHAPE_PROTO__DIMENSION__VALUE_DIM_VALUE;
      const bool named = size->value_case == ONNX__TENSOR_SHAPE_PROTO__DIMENSION__VALUE_DIM_PARAM;
      port.shape.push_back(fixed ? std::max<int64_t>(size->dim_value, -1) : -1);
      port.size_names.push_back(named ? or_empty(size->dim_param) : "");
    }
  }
  return port;
}

/// A type that has no field of its own has its bits at the low end of a wider integer.
template <class Wide>
void keep_low_bits(std::span<Wide> given, Stored& stored) {
  const size_t size = (stored.element.bits + 7) / 8;
  const auto narrowed = std::make_shared<std::vector<std::byte>>(given.size() * size);
  for (size_t i = 0; i < given.size(); ++i) {
    std::memcpy(&(*narrowed)[i * size], &given[i], size);
  }
  stored.bytes = *narrowed;
  stored.owner = narrowed;
}

void refer_to(const MappedFile& file, std::string_view range, Stored& stored) {
  stored.bytes = std::as_bytes(std::span(range));
  stored.key = file.owner()->key_of(range);
  stored.owner = file.owner();
  stored.mapped = true;
}

class ProtoReader {
 public:
  ProtoReader(const MappedFile* file, std::string key, Parsed parsed)
      : file_(file),
        key_(std::move(key)),
        left_in_place_(std::move(parsed.left_in_place)),
        model(std::move(parsed.model)) {}

  Functions functions() {
    Functions all;
    for (const Onnx__FunctionProto* proto : std::span(model->functions, model->n_functions)) {
      Function& function = all[op_name(proto->domain, proto->name, proto->overload)];
      function = {{proto->input, proto->input + proto->n_input},
                  {proto->output, proto->output + proto->n_output},
                  attributes_of({proto->attribute_proto, proto->n_attribute_proto}),
                  {}};
      for (const Onnx__NodeProto* node : std::span(proto->node, proto->n_node)) {
        function.nodes.push_back(node_of(*node));
      }
    }
    return all;
  }

  Subgraph graph_of(const Onnx__GraphProto& proto) {
    require(proto.n_sparse_initializer == 0, "sparse tensors are not supported");
    Subgraph graph;
    std::set<std::string> given;
    for (const Onnx__TensorProto* tensor : std::span(proto.initializer, proto.n_initializer)) {
      given.insert(graph.initializers.emplace_back(stored_of(*tensor))->name);
    }
    for (const Onnx__ValueInfoProto* input : std::span(proto.input, proto.n_input)) {
      if (!given.contains(or_empty(input->name))) {
        graph.inputs.push_back(port_of(*input));
      }
    }
    for (const Onnx__ValueInfoProto* output : std::span(proto.output, proto.n_output)) {
      graph.outputs.push_back(port_of(*output));
    }
    for (const Onnx__NodeProto* node : std::span(proto.node, proto.n_node)) {
      graph.nodes.push_back(node_of(*node));
    }
    return graph;
  }

 private:
  Node node_of(const Onnx__NodeProto& proto) {
    return {op_name(proto.domain, proto.op_type, proto.overload),
            or_empty(proto.name),
            {proto.input, proto.input + proto.n_input},
            {proto.output, proto.output + proto.n_output},
            attributes_of({proto.attribute, proto.n_attribute})};
  }

  Attributes attributes_of(std::span<Onnx__AttributeProto* const> protos) {
    Attributes attributes;
    for (const Onnx__AttributeProto* each : protos) {
      Attribute& attribute = attributes[or_empty(each->name)];
      attribute.integers.assign(each->ints, each->ints + each->n_ints);
      attribute.reals.assign(each->floats, each->floats + each->n_floats);
      if (each->has_i != 0 || number_in(each->type) == ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__INT) {
        attribute.integers = {each->i};
      }
      if (each->has_f != 0 ||
          number_in(each->type) == ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__FLOAT) {
        attribute.reals = {each->f};
      }
      attribute.words.assign(each->s.data, each->s.data + each->s.len);
      for (const ProtobufCBinaryData& word : std::span(each->strings, each->n_strings)) {
        attribute.words += attribute.words.empty() ? "" : " ";
        attribute.words.append(word.data, word.data + word.len);
      }
      attribute.reference = or_empty(each->ref_attr_name);
      attribute.tensor = each->t != nullptr ? stored_of(*each->t) : nullptr;
      attribute.graph =
          each->g != nullptr ? std::make_shared<Subgraph>(graph_of(*each->g)) : nullptr;
    }
    return attributes;
  }

  std::shared_ptr<const Stored> stored_of(const Onnx__TensorProto& proto) {
    auto stored = std::make_shared<Stored>(Stored{or_empty(proto.name),
                                                  ElementType::numbered(proto.data_type),
                                                  {proto.dims, proto.dims + proto.n_dims},
                                                  {},
                                                  model});
    stored->key = key_.empty() ? "" : text(key_, " tensor ", tensor_count_++);
    const auto bytes =
        static_cast<size_t>((count_of(stored->shape) * stored->element.bits + 7) / 8);
    if (stored->element.type == TENON_TYPE_NONE) {
      return stored;
    }
    if (number_in(proto.data_location) == ONNX__TENSOR_PROTO__DATA_LOCATION__EXTERNAL) {
      read_external(proto, bytes, *stored);
    } else if (left_in_place_.contains(&proto)) {
      refer_to(*file_, left_in_place_.at(&proto), *stored);
    } else if (proto.has_raw_data != 0) {
      stored->bytes = std::as_bytes(std::span(proto.raw_data.data, proto.raw_data.len));
    } else if (stored->element.type == TENON_TYPE_F32) {
      stored->bytes = std::as_bytes(std::span(proto.float_data, proto.n_float_data));
    } else if (stored->element.type == TENON_TYPE_I64) {
      stored->bytes = std::as_bytes(std::span(proto.int64_data, proto.n_int64_data));
    } else if (stored->element.type == TENON_TYPE_F64) {
      stored->bytes = std::as_bytes(std::span(proto.double_data, proto.n_double_data));
    } else if (stored->element.type == TENON_TYPE_U32 || stored->element.type == TENON_TYPE_U64) {
      keep_low_bits(std::span(proto.uint64_data, proto.n_uint64_data), *stored);
    } else {
      keep_low_bits(std::span(proto.int32_data, proto.n_int32_data), *stored);
    }
    require(stored->bytes.size() == bytes, "the tensor ", stored->name, " has ",
            stored->bytes.size(), " bytes, and its shape needs ", bytes);
    return stored;
  }

  void read_external(const Onnx__TensorProto& proto, size_t bytes, Stored& stored) {
    require(file_ != nullptr, "the tensor ", stored.name,
            " is in another file, so the model must be opened by its path");
    std::map<std::string, std::string> keys{{"offset", "0"}, {"length", text(bytes)}};
    for (const Onnx__StringStringEntryProto* entry :
         std::span(proto.external_data, proto.n_external_data)) {
      keys[or_empty(entry->key)] = or_empty(entry->value);
    }
    const auto number = [&](const char* key) {
      const std::string& digits = keys[key];
      uint64_t value = 0;
      const auto [end, error] =
          std::from_chars(digits.data(), digits.data() + digits.size(), value);
      require(error == std::errc() && end == digits.data() + digits.size(), "the ", key,
              " of the tensor ", stored.name, " is no number");
      return value;
    };
    const MappedFile& file =
        external_.try_emplace(keys["location"], external_data_path(file_->name(), keys["location"]))
            .first->second;
    refer_to(file, file.range(number("offset"), number("length"), "the tensor " + stored.name),
             stored);
  }

  const MappedFile* file_;  // null for a model that is given as bytes
  std::string key_;         // of the whole file
  decltype(Parsed::left_in_place) left_in_place_;
  int64_t tensor_count_ = 0;
  std::map<std::string, MappedFile> external_;

 public:
  const std::shared_ptr<const Onnx__ModelProto> model;
};

}  // namespace

bool lists(std::string_view words, std::string_view word) {
  return text(" ", words, " ").find(text(" ", word, " ")) != std::string::npos;
}

std::string Port::describe() const {
  std::string sizes;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    sizes += text(axis > 0 ? ", " : "", shape[axis] >= 0           ? text(shape[axis])
                                        : size_names[axis].empty() ? "any"
                                                                   : size_names[axis]);
  }
  return has_shape ? text(element.name, "[", sizes, "]") : text(element.name);
}

File::File(const std::filesystem::path& path) : name(path.string()) {
  inputs.open([&] {
    const MappedFile file(path);
    read(file.bytes(), file.owner()->key_of(file.bytes()), &file);
  });
}

File::File(std::span<const std::byte> bytes) : name("the model's bytes") {
  static std::atomic<uint64_t> opened;
  read({reinterpret_cast<const char*>(bytes.data()), bytes.size()}, text("ONNX bytes ", opened++),
       nullptr);
}

void File::read(std::string_view bytes, const std::string& key, const MappedFile* file) {
  // A small model does not depend on its file once it is open.
  constexpr size_t kMostCopiedBytes = 64 << 20;
  ProtoReader reader(file, key,
                     parse(name, bytes, file == nullptr || bytes.size() <= kMostCopiedBytes));
  if (reader.model->graph == nullptr) {
    refuse(name, "it is no ONNX file: it has no graph");
  }
  for (const Onnx__OperatorSetIdProto* set :
       std::span(reader.model->opset_import, reader.model->n_opset_import)) {
    opset = is_own_domain(set->domain) ? set->version : opset;
  }
  try {
    graph = reader.graph_of(*reader.model->graph);
    inline_functions(graph, reader.functions());
    narrow_f64_norms(graph);
  } catch (const Error& error) {
    if (error.status() != TENON_INVALID_ARGUMENT) {
      throw;
    }
    refuse(name, error.what());
  }
}

}  // namespace tenon::models::onnx
