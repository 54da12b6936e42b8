#include "graph/graph.hpp"

#include <algorithm>

#include "graph/request.hpp"
#include "support/error.hpp"

namespace tenon::core {

std::array<std::optional<Storage>, 3> parts_of(const Storage& quantized) {
  const sdk::Scheme& scheme = *quantized.scheme;
  const auto part = [&](TenonType type, int64_t each_block) -> std::optional<Storage> {
    if (type == TENON_TYPE_NONE) {
      return std::nullopt;
    }
    Storage storage{.kind = quantized.kind,
                    .type = type == TENON_TYPE_E8M0 ? TenonType{TENON_TYPE_U8} : type,
                    .name = quantized.name,
                    .device = quantized.device};
    if (each_block > 0) {
      storage.shape = quantized.shape;
      storage.shape.back() =
          checked_product(sdk::divide_up(quantized.shape.back().factor, scheme.block), each_block);
    }
    return storage;
  };
  return {part(TENON_TYPE_U8, scheme.block_bytes), part(scheme.scale_type, 1),
          part(scheme.tensor_scale_type, 0)};
}

int64_t Scalar::encode(double value) const {
  return bits == Bits::Real
             ? std::bit_cast<uint32_t>(static_cast<float>(value))
             : static_cast<uint32_t>(static_cast<int64_t>(value) >> (bits == Bits::High ? 32 : 0));
}

View Graph::add_quantized(Storage storage) {
  dense_strides(symbols, storage.shape);  // rejects what is too large
  const std::array<std::optional<Storage>, 3> due = parts_of(storage);
  bool constant = true;
  for (size_t i = 0; i < due.size(); ++i) {
    if (const std::optional<Storage>& part = due[i]) {
      storage.parts[i] = storage.parts[i] != kNone ? storage.parts[i] : add(*part).storage;
      constant = constant && storages[storage.parts[i]].kind == Storage::Kind::Constant;
    }
  }
  storage.kind = constant ? Storage::Kind::Constant : Storage::Kind::Temporary;
  return add(std::move(storage));
}

View Graph::add(Storage storage) {
  require(storage.shape.size() <= TENON_MAX_RANK, "the rank ", storage.shape.size(),
          " is above the limit of ", TENON_MAX_RANK);
  // A stream may hold an ONNX model's unsigned tensor, though no op takes it.
  require(!sdk::type_info(storage.type).scheme_only || storage.type >= TENON_TYPE_U16,
          sdk::type_name(storage.type), " is no element type");
  for (const Dim size : storage.shape) {
    require(size.factor >= 0, "the shape ", symbols.describe(storage.shape),
            " has a negative size");
  }
  dense_strides(symbols, storage.shape);  // rejects what is too large before anything is added
  storages.push_back(std::move(storage));
  return whole(static_cast<StorageId>(storages.size() - 1));
}

View Graph::add(Node node) {
  sdk::validate(request_of(*this, node).request);
  nodes.push_back(std::move(node));
  return nodes.back().outputs[0];
}

View Graph::whole(StorageId storage) {
  const Storage& stored = storages[storage];
  return {storage, stored.shape,
          dense_strides(symbols, stored.shape, stored.scheme ? stored.scheme->block : 1)};
}

bool Graph::is_whole(const View& view) {
  return symbols.product(view.shape) == symbols.product(storages[view.storage].shape) &&
         reshaped(symbols, whole(view.storage), view.shape) == view;
}

uint64_t Graph::bytes(StorageId storage, sdk::SymbolValues values) const {
  const Storage& stored = storages[storage];
  int64_t total = stored.scheme ? 0 : sdk::type_bytes(stored.type);
  for (const Dim dim : stored.shape) {
    total *= values.empty() ? symbols.largest(dim) : dim.at(values);
  }
  return total;
}

double Graph::traffic(const View& view) const {
  const Storage& stored = storages[view.storage];
  const sdk::Scheme* scheme = stored.scheme.get();
  double total =
      scheme == nullptr
          ? static_cast<double>(sdk::type_bytes(stored.type))
          : static_cast<double>(scheme->block_bytes + sdk::type_bytes(scheme->scale_type)) /
                static_cast<double>(scheme->block);
  for (int axis = 0; axis < view.rank(); ++axis) {
    total *= view.strides[axis] == 0 ? 1 : static_cast<double>(symbols.largest(view.shape[axis]));
  }
  return total;
}

sdk::QuantizedParts<const std::byte> Graph::host_parts(StorageId storage) const {
  const auto of = [&](StorageId id) { return id == kNone ? nullptr : storages[id].host.data; };
  const auto [values, scales, tensor_scale] = storages[storage].parts;
  return {of(values != kNone ? values : storage), of(scales), of(tensor_scale)};
}

std::string Graph::describe(const View& view) const {
  if (!view) {
    return "nothing";
  }
  const Storage& storage = storages[view.storage];
  if (storage.kind == Storage::Kind::Number) {
    return "a number";
  }
  return text(storage.name, storage.name.empty() ? "" : " ",
              storage.scheme ? storage.scheme->name() : sdk::type_name(storage.type),
              symbols.describe(view.shape));
}

}  // namespace tenon::core
