#include "graph/graph.hpp"

#include <algorithm>

#include "graph/request.hpp"
#include "support/error.hpp"

namespace tenon::core {

uint64_t Extent::start(size_t part) const {
  return part == 0 ? 0
                   : sdk::round_up(static_cast<int64_t>(start(part - 1) + bytes[part - 1]), 256);
}

View Graph::add(Storage storage) {
  require(storage.shape.size() <= TENON_MAX_RANK, "the rank ", storage.shape.size(),
          " is above the limit of ", TENON_MAX_RANK);
  require(!sdk::type_info(storage.type).scheme_only, sdk::type_name(storage.type),
          " is no element type");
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

Extent Graph::extent(StorageId storage, sdk::SymbolValues values) const {
  const Storage& stored = storages[storage];
  const sdk::Scheme* scheme = stored.scheme.get();
  int64_t units = 1;
  for (const Dim& dim : stored.shape) {
    const int64_t size = values.empty() ? symbols.largest(dim) : dim.at(values);
    units *= scheme != nullptr && &dim == &stored.shape.back() ? sdk::divide_up(size, scheme->block)
                                                               : size;
  }
  const auto bytes = [](int64_t count, int64_t each) {
    return static_cast<uint64_t>(count * each);
  };
  if (scheme == nullptr) {
    return {{bytes(units, sdk::type_bytes(stored.type))}};
  }
  return {{bytes(units, scheme->block_bytes), bytes(units, sdk::type_bytes(scheme->scale_type)),
           bytes(1, sdk::type_bytes(scheme->tensor_scale_type))}};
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

void remove_dead_nodes(Graph& graph) {
  std::vector<bool> needed;
  needed.reserve(graph.storages.size());
  for (const Storage& storage : graph.storages) {
    needed.push_back(storage.kind != Storage::Kind::Temporary);
  }
  std::vector<Node> kept;
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    if (std::ranges::none_of(node->outputs,
                             [&](const View& view) { return needed[view.storage]; })) {
      continue;
    }
    for (const View& input : node->inputs) {
      if (input) {
        needed[input.storage] = true;
      }
    }
    kept.push_back(std::move(*node));
  }
  std::ranges::reverse(kept);
  graph.nodes = std::move(kept);
}

}  // namespace tenon::core
