// tenon explain: a plan as a table, as JSON or as a Graphviz graph.
#include <iomanip>
#include <map>

#include "commands/exec.hpp"
#include "commands/output.hpp"
#include "console.hpp"
#include "hub/hub.hpp"

namespace tenon::host {
namespace {

std::span<const TenonLaunchInfo* const> launches_of(const TenonPlanInfo& plan) {
  return {plan.launches, plan.launch_count};
}
std::span<const TenonPassInfo* const> passes_of(const TenonPlanInfo& plan) {
  return {plan.passes, plan.pass_count};
}

void print_json(const TenonPlanInfo& plan) {
  Json launches = Json::array();
  for (const TenonLaunchInfo* launch : launches_of(plan)) {
    std::istringstream words(launch->ops);
    std::istringstream choice(launch->kernel);
    Json schedule = Json::object();
    for (std::string word; choice >> word;) {
      if (const size_t sign = word.find('='); sign != std::string::npos) {
        schedule[word.substr(0, sign)] = std::strtoll(word.c_str() + sign + 1, nullptr, 10);
      }
    }
    launches.push_back(
        {{"kernel", launch->kernel},
         {"schedule", schedule},
         {"device", launch->device},
         {"native", launch->native != 0},
         {"ops", std::vector<std::string>(std::istream_iterator<std::string>(words), {})},
         {"reason", launch->reason},
         {"apart", launch->apart},
         {"dispatches", launch->dispatch_count},
         {"after", std::vector(launch->after, launch->after + launch->after_count)},
         {"live_bytes", launch->live_bytes}});
  }
  Json passes = Json::object();
  for (const TenonPassInfo* pass : passes_of(plan)) {
    passes[pass->name] = pass->transforms;
  }
  print({{"launches", launches},
         {"memory",
          {{"constant_bytes", plan.constant_bytes},
           {"state_bytes", plan.state_bytes},
           {"temporary_bytes", plan.temporary_bytes}}},
         {"passes", passes}});
}

std::string bytes_text(uint64_t bytes) { return size_text(static_cast<double>(bytes)); }

void print_table(const TenonPlanInfo& plan) {
  size_t ops_width = 3;
  size_t device_width = 6;
  for (const TenonLaunchInfo* launch : launches_of(plan)) {
    ops_width = std::max(ops_width, std::string_view(launch->ops).size());
    device_width = std::max(device_width, std::string_view(launch->device).size());
  }
  const auto row = [&](const std::string& number, const char* device, const std::string& live,
                       const char* ops, const char* kernel) {
    std::cout << std::right << std::setw(4) << number << "  " << std::left
              << std::setw(static_cast<int>(device_width)) << device << std::right << std::setw(10)
              << live << "  " << std::left << std::setw(static_cast<int>(ops_width)) << ops << "  "
              << kernel << '\n';
  };
  row("", "device", "live", "ops", "kernel");
  std::map<std::string, std::vector<size_t>> notes;
  for (size_t number = 0; number < plan.launch_count; ++number) {
    const TenonLaunchInfo& launch = *plan.launches[number];
    row(std::to_string(number), launch.device, bytes_text(launch.live_bytes), launch.ops,
        launch.kernel);
    for (const auto& [heading, cause] :
         {std::pair("stepped down: ", launch.reason), {"not fused: ", launch.apart}}) {
      if (*cause != '\0') {
        notes[std::string(heading) + cause].push_back(number);
      }
    }
  }
  constexpr size_t kShown = 6;
  for (const auto& [note, numbers] : notes) {
    std::cout << note << " (";
    for (const size_t& number : std::span(numbers).first(std::min(numbers.size(), kShown))) {
      std::cout << (&number == numbers.data() ? "" : ", ") << number;
    }
    std::cout << (numbers.size() > kShown
                      ? " and " + std::to_string(numbers.size() - kShown) + " more"
                      : "")
              << ")\n";
  }
  std::cout << "transforms:";
  for (const TenonPassInfo* pass : passes_of(plan)) {
    std::cout << (pass == plan.passes[0] ? " " : ", ") << pass->name << ' ' << pass->transforms;
  }
  std::cout << "\nconstants " << bytes_text(plan.constant_bytes) << ", state "
            << bytes_text(plan.state_bytes) << ", temporaries " << bytes_text(plan.temporary_bytes)
            << '\n';
}

void print_dot(const TenonPlanInfo& plan) {
  std::cout << "digraph plan {\n  node [shape=box];\n";
  for (size_t number = 0; number < plan.launch_count; ++number) {
    const TenonLaunchInfo& launch = *plan.launches[number];
    std::cout << "  n" << number << " [label="
              << std::quoted(std::string(launch.ops) + "\n" + launch.kernel + "\n" + launch.device +
                             ", " + bytes_text(launch.live_bytes) + " live")
              << ", tooltip=" << std::quoted(*launch.reason != '\0' ? launch.reason : launch.apart)
              << (*launch.reason != '\0' ? ", color=red" : "") << "];\n";
    for (const uint32_t earlier : std::span(launch.after, launch.after_count)) {
      std::cout << "  n" << earlier << " -> n" << number << ";\n";
    }
  }
  std::cout << "}\n";
}

}  // namespace

void explain(const Options& options) {
  const auto show = options.json ? print_json : options.dot ? print_dot : print_table;
  if (names_onnx(options)) {
    OnnxJob job(options, true);
    show(job.session.plan(job.inputs));
    return;
  }
  const Context context(open_runtime(options));
  const Session session = open_session(context, Model(locate_model(options.model)), options,
                                       std::max<int64_t>(options.length, 4096));
  show(session.plan(options.length));
}

}  // namespace tenon::host
