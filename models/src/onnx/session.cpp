#include "onnx/session.hpp"

#include <algorithm>

namespace tenon::models::onnx {

void Session::check(Inputs inputs) const {
  const std::vector<Port>& ports = setting_.file->graph.inputs;
  require(inputs.size() <= ports.size(), "the model has ", ports.size(), " inputs, and ",
          inputs.size(), " were given");
  for (size_t i = 0; i < ports.size(); ++i) {
    const Port& port = ports[i];
    if (inputs.data() == nullptr || i >= inputs.size() || inputs[i] == nullptr) {
      throw Error(TENON_INVALID_ARGUMENT,
                  text("the input ", port.name, " is missing: it must be ", port.describe()));
    }
    const Held held{inputs[i]};
    const TenonType type = held.type();
    const std::span<const int64_t> shape = held.shape();
    const auto allows = [](int64_t declared, int64_t size) {
      return declared < 0 || declared == size;
    };
    if (type != port.type() || (port.has_shape && !std::ranges::equal(port.shape, shape, allows))) {
      const Port given{"", ElementType::of(type), true, {shape.begin(), shape.end()}};
      throw Error(TENON_INVALID_ARGUMENT, text("the input ", port.name, " is ", given.describe(),
                                               ", and must be ", port.describe()));
    }
  }
}

void Session::run(Inputs inputs, std::span<TenonTensor*> outputs) {
  check(inputs);
  const size_t count = setting_.file->graph.outputs.size();
  require(outputs.size() == count, "the model has ", count, " outputs, and ", outputs.size(),
          " were given");
  require(outputs.empty() || outputs.data() != nullptr, "the argument outputs is NULL");
  setting_.inspector = nullptr;
  runner_.run(inputs, outputs);
}

void Session::inspect(Inputs inputs, const Inspector& inspector) {
  check(inputs);
  std::set<const TenonExecutable*> seen;
  const Inspector once = [&](const Executable& executable, const std::vector<int64_t>& symbols) {
    if (seen.insert(executable.get()).second) {
      inspector(executable, symbols);
    }
  };
  setting_.inspector = &once;
  runner_.run(inputs, {});
}

void Session::JoinedPlan::add(const TenonPlanInfo& plan) {
  const uint32_t first = info.launch_count;
  for (const TenonLaunchInfo* given : std::span(plan.launches, plan.launch_count)) {
    TenonLaunchInfo& launch = launches.emplace_back(*given);
    for (const char** word :
         {&launch.kernel, &launch.device, &launch.ops, &launch.reason, &launch.apart}) {
      *word = words.emplace_back(*word).c_str();
    }
    std::vector<uint32_t>& after =
        waits.emplace_back(launch.after, launch.after + launch.after_count);
    std::ranges::for_each(after, [&](uint32_t& each) { each += first; });
    launch.after = after.data();
    launch_list.push_back(&launch);
  }
  for (size_t i = 0; i < plan.pass_count; ++i) {
    if (i == passes.size()) {
      pass_list.push_back(&passes.emplace_back(*plan.passes[i]));
    } else {
      passes[i].transforms += plan.passes[i]->transforms;
    }
  }
  info = {sizeof info,
          detail::count(launch_list),
          launch_list.data(),
          info.constant_bytes + plan.constant_bytes,
          info.state_bytes + plan.state_bytes,
          info.temporary_bytes + plan.temporary_bytes,
          detail::count(pass_list),
          0,
          pass_list.data()};
}

const TenonPlanInfo& Session::plan(Inputs inputs) {
  plan_ = {};
  inspect(inputs, [&](const Executable& executable, const std::vector<int64_t>& symbols) {
    plan_.add(executable.plan(symbols));
  });
  return plan_.info;
}

}  // namespace tenon::models::onnx
