// Tries each pattern's groups against the order and the device, and keeps the first that holds.
#include <algorithm>

#include "fusion/fusion.hpp"
#include "support/error.hpp"
#include "tenon/sdk/forms.hpp"

namespace tenon::core {
namespace {

class Grouper {
 public:
  Grouper(Graph& graph, const Objection& objection)
      : graph_(graph),
        objection_(objection),
        order_(graph),
        taken_(graph.nodes.size()),
        reasons_(graph.nodes.size()) {}

  void apply(decltype(matmul_pattern)* pattern) {
    for (NodeId anchor = 0; anchor < std::ssize(graph_.nodes); ++anchor) {
      for (const Members& members :
           taken_[anchor] ? std::vector<Members>() : pattern({graph_, order_, taken_}, anchor)) {
        if (members.size() > 1 && form(members)) {
          break;
        }
      }
    }
  }

  std::vector<Group> finish() {
    for (NodeId id = 0; id < std::ssize(graph_.nodes); ++id) {
      if (const Node& node = graph_.nodes[id]; !taken_[id]) {
        groups_.emplace_back(id,
                             Group{{node},
                                   node.op == kTransfer ? GraphRequest{} : request_of(graph_, node),
                                   reason(id)});
      }
    }
    std::ranges::stable_sort(groups_, {},
                             [&](const auto& each) { return order_.position(each.first); });
    std::vector<Group> ordered;
    for (auto& [id, group] : groups_) {
      ordered.push_back(std::move(group));
    }
    return ordered;
  }

 private:
  std::string reason(NodeId id) const {
    return graph_.nodes[id].reason.empty() ? reasons_[id] : graph_.nodes[id].reason;
  }

  /// A MAP's narrowing is what the graph asked for, so such a value keeps its memory.
  bool is_internal(StorageId storage, std::span<const NodeId> ids) const {
    const TenonType type = graph_.storages[storage].type;
    return !order_.escapes(storage, ids) &&
           (type == sdk::compute_type(type) ||
            graph_.nodes[order_.only_writer(storage)].op != TENON_OP_MAP);
  }

  bool form(const Members& members) {
    std::vector<NodeId> ids;
    Group group;
    for (const auto& [id, node] : members) {
      ids.push_back(id);
      group.nodes.push_back(node);
      group.reason = group.reason.empty() ? reason(id) : group.reason;
    }
    const std::optional<double> position = order_.place(ids);
    std::optional<GraphRequest> request = request_of(
        graph_, group.nodes, [&](StorageId storage) { return is_internal(storage, ids); });
    if (!position || !request ||
        sdk::guard([&] { sdk::classify(request->request); }, [](const char*) {}) != TENON_OK) {
      return false;
    }
    if (const std::optional<std::string> cause =
            objection_(group.nodes[0].device, request->request)) {
      for (const NodeId id : ids) {
        reasons_[id] =
            reasons_[id].empty() ? text("a larger group was declined: ", *cause) : reasons_[id];
      }
      return false;
    }
    order_.move(ids, *position);
    for (const NodeId id : ids) {
      taken_[id] = true;
    }
    group.request = std::move(*request);
    groups_.emplace_back(ids[0], std::move(group));
    return true;
  }

  Graph& graph_;
  const Objection& objection_;
  Order order_;
  std::vector<bool> taken_;
  std::vector<std::string> reasons_;
  std::vector<std::pair<NodeId, Group>> groups_;
};

}  // namespace

std::vector<Group> form_groups(Graph& graph, const Objection& objection, bool fuse) {
  if (fuse) {
    merge_maps(graph, objection);
  }
  Grouper grouper(graph, objection);
  if (fuse) {
    grouper.apply(matmul_pattern);
    grouper.apply(row_pattern);
  }
  return grouper.finish();
}

}  // namespace tenon::core
