// Tries each pattern's groups against the order and the device, and keeps the one that saves most.
#include <algorithm>
#include <numeric>

#include "fusion/cost.hpp"
#include "fusion/fusion.hpp"
#include "support/error.hpp"
#include "tenon/sdk/forms.hpp"

namespace tenon::core {
namespace {

class Grouper {
 public:
  Grouper(Graph& graph, const Objection& objection, bool fuses)
      : graph_(graph),
        fuses_(fuses),
        objection_(objection),
        order_(graph),
        taken_(graph.nodes.size()),
        reasons_(graph.nodes.size()) {}

  void apply(decltype(matmul_pattern)* pattern) {
    for (NodeId anchor = 0; anchor < std::ssize(graph_.nodes); ++anchor) {
      const std::vector<Members> found =
          taken_[anchor] ? std::vector<Members>() : pattern({graph_, order_, taken_}, anchor);
      std::multimap<double, const Members*, std::greater<>> by_saving;
      for (const Members& members : found) {
        by_saving.emplace(saving_of(graph_, order_, members), &members);
      }
      for (const auto& [saving, members] : by_saving) {
        if (members->size() > 1 && form(*members)) {
          break;
        }
      }
    }
  }

  std::vector<Group> finish() {
    for (NodeId id = 0; id < std::ssize(graph_.nodes); ++id) {
      if (const Node& node = graph_.nodes[id]; !taken_[id]) {
        Group alone = Group::of(graph_, node);
        alone.reason = reason(id);
        alone.apart = why_apart(node);
        add(id, std::move(alone));
      }
    }
    std::vector<NodeId> sorted(groups_.size());
    std::iota(sorted.begin(), sorted.end(), 0);
    std::ranges::stable_sort(sorted, {}, [&](NodeId i) { return order_.position(leaders_[i]); });
    rearrange(groups_, std::move(sorted));
    return std::move(groups_);
  }

 private:
  void add(NodeId leader, Group group) {
    leaders_.push_back(leader);
    groups_.push_back(std::move(group));
  }

  std::string reason(NodeId id) const {
    return graph_.nodes[id].reason.empty() ? reasons_[id] : graph_.nodes[id].reason;
  }

  std::string why_apart(const Node& node) const {
    for (const View& input : node.inputs) {
      const NodeId id = input && node.apart.empty() ? order_.only_writer(input.storage) : kNone;
      if (id != kNone && node.op != kTransfer && graph_.nodes[id].op != kTransfer) {
        return !fuses_ ? "fusion is switched off"
                       : text("no fused form has this ", sdk::op_name(node.op),
                              " after the launch of its ", sdk::op_name(graph_.nodes[id].op));
      }
    }
    return node.apart;
  }

  /// A MAP's narrowing to less than 16 bits, or to an integer, is what the graph asked for, so such
  /// a value keeps its memory. A cast to a 16-bit float rounds within its expression.
  bool is_internal(StorageId storage, std::span<const NodeId> ids) const {
    const TenonType type = graph_.storages[storage].type;
    return !order_.escapes(storage, ids) &&
           (type == sdk::compute_type(type) || type == TENON_TYPE_F16 || type == TENON_TYPE_BF16 ||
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
    group.apart = why_apart(group.nodes[0]);
    add(ids[0], std::move(group));
    return true;
  }

  Graph& graph_;
  bool fuses_;
  const Objection& objection_;
  Order order_;
  std::vector<bool> taken_;
  std::vector<std::string> reasons_;
  std::vector<Group> groups_;
  std::vector<NodeId> leaders_;  // a node of each group
};

/// Leaves a node in the graph for each group, which reads and writes all that the group does.
void stand_in(Graph& graph, std::span<const Group> groups) {
  graph.nodes.assign(groups.size(), {});
  for (size_t i = 0; i < groups.size(); ++i) {
    for (const Node& node : groups[i].nodes) {
      std::ranges::copy(node.inputs, std::back_inserter(graph.nodes[i].inputs));
      std::ranges::copy(node.outputs, std::back_inserter(graph.nodes[i].outputs));
    }
  }
}

}  // namespace

Group Group::of(const Graph& graph, Node node) {
  GraphRequest request = node.op == kTransfer ? GraphRequest{} : request_of(graph, node);
  std::string reason = node.reason;
  Group group{{}, std::move(request), std::move(reason)};
  group.nodes.push_back(std::move(node));
  return group;
}

std::string Group::ops() const {
  std::string joined;
  for (const Node& node : nodes) {
    joined += text(joined.empty() ? "" : " ", node.label);
  }
  return joined;
}

std::vector<Group> form_groups(Graph& graph, const Objection& objection,
                               const FusionSettings& settings, Transforms& transforms) {
  const bool fuses = settings.runs(Pass::Structural);
  const size_t node_count = graph.nodes.size();
  if (fuses) {
    merge_through_views(graph, objection);
    merge_maps(graph, objection);
  }
  Grouper grouper(graph, objection, fuses);
  if (fuses) {
    grouper.apply(epilogue_pattern);
    grouper.apply(matmul_pattern);
    grouper.apply(heads_pattern);
    grouper.apply(top_k_pattern);
    grouper.apply(row_pattern);
  }
  std::vector<Group> groups = grouper.finish();
  transforms[static_cast<size_t>(Pass::Structural)] += node_count - groups.size();
  if (fuses && settings.runs(Pass::Sort)) {
    stand_in(graph, groups);
    transforms[static_cast<size_t>(Pass::Sort)] += rearrange(groups, topological_order(graph));
  }
  graph.nodes.clear();
  return groups;
}

std::vector<std::vector<NodeId>> dependencies_of(Graph& graph, std::span<const Group> groups) {
  stand_in(graph, groups);
  const Order order(graph);
  std::vector<std::vector<NodeId>> all;
  for (NodeId id = 0; id < std::ssize(groups); ++id) {
    std::vector<NodeId>& before =
        all.emplace_back(order.before(id).begin(), order.before(id).end());
    std::ranges::sort(before);
    before.erase(std::ranges::unique(before).begin(), before.end());
  }
  graph.nodes.clear();
  return all;
}

}  // namespace tenon::core
