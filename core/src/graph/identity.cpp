#include "graph/identity.hpp"

#include <algorithm>
#include <boost/uuid/name_generator_sha1.hpp>
#include <boost/uuid/random_generator.hpp>

#include "graph/request.hpp"
#include "support/error.hpp"

namespace tenon::core {
namespace {

// Each kind of identity derives from a root of its own, so that a key never equals a content.
constexpr Identity kKeyRoot{1};
constexpr Identity kContentRoot{2};
constexpr Identity kSchemeRoot{3};
constexpr Identity kRequestRoot{4};
constexpr Identity kUnwrittenRoot{5};

Identity from_uuid(const boost::uuids::uuid& uuid) {
  Identity identity{};
  std::copy(uuid.begin(), uuid.end(), identity.begin());
  return identity;
}

std::optional<Identity> combined(const std::optional<Identity>& first,
                                 const std::optional<Identity>& second) {
  if (!first || !second) {
    return std::nullopt;
  }
  return derived_identity(*first, std::string(second->begin(), second->end()));
}

/// Of a node's op, and of the memory that it reads and writes as that stands before it runs.
std::optional<Identity> identity_of_call(const Graph& graph, const Node& node) {
  const GraphRequest call = request_of(graph, node);
  std::string description = sdk::to_string(call.request);
  for (const View& operand : call.operands) {
    description += text(" at ", operand.offset);
  }
  std::optional<Identity> identity = derived_identity(kRequestRoot, description);
  for (const View& operand : call.operands) {
    identity = combined(identity, identity_of(graph, operand.storage));
  }
  return identity;
}

}  // namespace

Identity unique_identity() { return from_uuid(boost::uuids::random_generator()()); }

Identity identity_of_key(std::string_view key) { return derived_identity(kKeyRoot, key); }

Identity derived_identity(const Identity& source, std::string_view step) {
  boost::uuids::uuid space{};
  std::ranges::copy(source, space.begin());
  return from_uuid(boost::uuids::name_generator_sha1(space)(step.data(), step.size()));
}

void identify_small_constants(Graph& graph) {
  for (StorageId id = 0; id < std::ssize(graph.storages); ++id) {
    HostData& host = graph.storages[id].host;
    if (host.data != nullptr && !host.identity && graph.bytes(id) <= kMostHashedBytes) {
      host.identity = derived_identity(kContentRoot,
                                       {reinterpret_cast<const char*>(host.data), graph.bytes(id)});
    }
  }
}

std::optional<Identity> identity_of(const Graph& graph, StorageId storage) {
  const Storage& stored = graph.storages[storage];
  if (!stored.scheme) {
    return stored.host.identity;
  }
  const sdk::Scheme& scheme = *stored.scheme;
  std::optional<Identity> identity = derived_identity(
      kSchemeRoot, text(scheme.format, " ", scheme.value_type, scheme.symmetric ? " s " : " a ",
                        scheme.scale_type, " ", scheme.tensor_scale_type, " ", scheme.block));
  for (const StorageId part : stored.parts) {
    if (part != kNone) {
      identity = combined(identity, graph.storages[part].host.identity);
    }
  }
  return identity;
}

void identify_results(Graph& graph) {
  for (const Node& node : graph.nodes) {
    graph.each_storage(node.outputs, [&](StorageId id) {
      graph.storages[id].host.identity = derived_identity(kUnwrittenRoot, text(graph.bytes(id)));
    });
  }
  for (const Node& node : graph.nodes) {
    const std::optional<Identity> call = identity_of_call(graph, node);
    int result = 0;
    graph.each_storage(node.outputs, [&](StorageId id) {
      graph.storages[id].host.identity =
          call ? std::optional(derived_identity(*call, text("result ", result++))) : std::nullopt;
    });
  }
}

}  // namespace tenon::core
