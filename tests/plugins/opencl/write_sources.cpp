// write_sources TIER FOLDER: the kernels of a transformer layer for a GPU's tier, as files for an
// offline compiler. TIER is plain, ptx, gcn, rdna3 or khr.
#include <fstream>
#include <iostream>

#include "layer.hpp"
#include "plan/instructions.hpp"
#include "plan/target.hpp"

namespace tenon::opencl {
namespace {

Tier tier_named(const std::string& name) {
  const std::map<std::string, Tier> tiers{
      {"plain", {}},
      {"ptx", kPtxTier},
      {"gcn", {.dot = Dot::Gcn, .half = true}},
      {"rdna3", {.dot = Dot::Rdna3, .half = true}},
      {"khr", {SubGroups::Khr, 16, true, true, Dot::Khr, Matrices::None, true, true, true}}};
  require(tiers.contains(name), "there is no tier ", name);
  return tiers.at(name);
}

void write_sources(const Tier& tier, const std::string& folder) {
  const OpenClTarget target = large_gpu(tier);
  const auto write = [&](const std::string& name, const Work& work) {
    for (const Dispatch& dispatch : work.dispatches) {
      std::ofstream file(text(folder, "/", name, ".", dispatch.name, ".cl"));
      file << whole_source(dispatch) << std::flush;
      require(file.good(), "cannot write to ", folder);
    }
  };
  const auto plan = [&](const std::string& name, const Request& request) {
    write(name, default_work(request, target));
  };
  write("planes", probe_work(target, Probe::SubGroups));
  write("dot", probe_work(target, Probe::Dot));
  write("f16", probe_work(target, Probe::F16Matrices));
  write("bf16", probe_work(target, Probe::Bf16Matrices));
  plan("planes", plane_program());
  const Value q4_0{.scheme = Scheme::gguf(TENON_FORMAT_Q4_0)};
  const Value q4_k{.scheme = Scheme::gguf(TENON_FORMAT_Q4_K)};
  const Value q6_k{.scheme = Scheme::gguf(TENON_FORMAT_Q6_K)};
  const Value f16{.type = TENON_TYPE_F16};
  constexpr Symbol kPrompt{17, 512, 1};
  plan("one_q4_0", Layer{q4_0}.queries_keys_values());
  plan("one_q4_k", Layer{q4_k}.gate_and_up());
  plan("one_q6_k", Layer{q6_k}.down());
  plan("one_f16", Layer{f16}.gate_and_up());
  plan("one", Layer{}.attention());
  plan("few_q4_0", Layer{q4_0, {2, 16, 1}}.down());
  plan("many_q4_0", Layer{q4_0, kPrompt}.gate_and_up());
  plan("many_f16", Layer{f16, kPrompt}.queries_keys_values());
  plan("many_f32", Layer{{}, kPrompt}.down());
  plan("many", Layer{{}, kPrompt}.attention());
}

}  // namespace
}  // namespace tenon::opencl

int main(int count, char** arguments) {
  return static_cast<int>(tenon::sdk::guard(
      [&] {
        tenon::sdk::require(count == 3, "usage: write_sources TIER FOLDER");
        tenon::opencl::write_sources(tenon::opencl::tier_named(arguments[1]), arguments[2]);
      },
      [](const char* message) { std::cerr << message << "\n"; }));
}
