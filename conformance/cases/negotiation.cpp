// The table, what a device says of itself, and structs and values from other versions.
#include <gtest/gtest.h>
#include <regex.h>

#include <cstring>

#include "cases/cases.hpp"
#include "harness/lengthened.hpp"
#include "harness/trial.hpp"
#include "tenon/sdk/sized.hpp"

namespace tenon::conformance {
namespace {

bool matches(const char* name, const char* pattern) {
  regex_t compiled{};
  regcomp(&compiled, pattern, REG_EXTENDED | REG_NOSUB);
  const bool found = regexec(&compiled, name, 0, nullptr, 0) == 0;
  regfree(&compiled);
  return found;
}

void table_is_sound(const Session& session) {
  EXPECT_TRUE(matches(session.api.name, "^[a-z0-9_]+$")) << session.api.name;
  EXPECT_GE(session.api.ir_version, 1U);
  EXPECT_GT(session.device_count, session.target.device);
}

void answers_any_host_version(const Session& session) {
  for (const uint32_t major : {0U, 1U, 99U}) {
    const TenonPlugin* table = session.entry(major, 99);
    ASSERT_NE(table, nullptr) << "for a host of ABI " << major << ".99";
    EXPECT_GE(table->size, offsetof(TenonPlugin, ir_version));
  }
}

void accepts_a_longer_host(const Session& session) {
  struct {
    TenonHost host;
    std::array<uint64_t, 8> future;
  } longer{session.host, {}};
  longer.future.fill(UINT64_MAX);
  longer.host.size = sizeof longer;
  TenonInstance* instance = nullptr;
  uint32_t count = 0;
  check(session.api.instance_create(&longer.host, &instance, &count), "instance_create");
  EXPECT_EQ(count, session.device_count);
  session.api.instance_release(instance);
}

void fills_info_of_any_size(const Session& session) {
  for (const size_t size : {offsetof(TenonDeviceInfo, features), sizeof(TenonDeviceInfo) + 64}) {
    alignas(TenonDeviceInfo) std::array<uint8_t, sizeof(TenonDeviceInfo) + 128> bytes{};
    bytes.fill(kPoison);
    auto* info = reinterpret_cast<TenonDeviceInfo*>(bytes.data());
    info->size = static_cast<uint32_t>(size);
    check(session.api.device_info(session.instance.get(), session.target.device, info),
          "device_info");
    ASSERT_LE(info->size, size);
    EXPECT_STREQ(info->name, session.info.name);
    EXPECT_EQ(Bytes(bytes.begin() + size, bytes.end()), Bytes(bytes.size() - size, kPoison))
        << "device_info wrote past a struct of " << size << " bytes";
  }
}

void refuses_a_missing_device(const Session& session) {
  auto info = sdk::sized<TenonDeviceInfo>();
  TenonDevice* device = nullptr;
  TenonInstance* instance = session.instance.get();
  check_refused(session.api.device_info(instance, session.device_count, &info),
                TENON_INVALID_ARGUMENT, "device_info");
  check_refused(session.api.device_create(instance, session.device_count, &device),
                TENON_INVALID_ARGUMENT, "device_create");
}

void limits_are_sound(const Session& session) {
  const TenonDeviceInfo& info = session.info;
  ASSERT_TRUE(info.name != nullptr && info.driver != nullptr && info.pci_address != nullptr);
  EXPECT_STRNE(info.name, "");
  EXPECT_STRNE(info.driver, "");
  EXPECT_TRUE(matches(info.pci_address, "^([0-9a-f]{4}:[0-9a-f]{2}:[0-9a-f]{2}[.][0-7])?$"))
      << info.pci_address;
  EXPECT_TRUE(info.device_class >= TENON_CLASS_DISCRETE &&
              info.device_class <= TENON_CLASS_SOFTWARE);
  EXPECT_GT(info.max_binding_bytes, 0U);
  EXPECT_GT(info.max_allocation_bytes, 0U);
  EXPECT_LE(info.max_allocation_bytes, info.memory_bytes);
  EXPECT_GT(info.compute_units, 0U);
  EXPECT_LE(info.max_cube_size_x, info.max_units_per_cube);
}

void features_are_sound(const Session& session) {
  const TenonDeviceInfo& info = session.info;
  EXPECT_LT(info.features, 2U * TENON_FEATURE_DEVICE_MEMORY_SCOPE) << "an unknown feature";
  if ((info.features & TENON_FEATURE_PLANES) != 0) {
    EXPECT_TRUE(std::has_single_bit(info.min_plane_width)) << "planes without a width";
    EXPECT_GE(info.max_plane_width, info.min_plane_width);
  } else {
    EXPECT_EQ(info.max_plane_width, 0U) << "a plane width without planes";
  }
  EXPECT_EQ((info.features & TENON_FEATURE_COOPERATIVE_MATRIX) != 0, info.matrix_shape_count > 0)
      << "cooperative matrices and their shapes go together";
}

void run_as(const Session& session, Trial& trial, const TenonRequest* request) {
  const sdk::Candidate candidate = session.propose(request)[0];
  const auto binding =
      trial.bind(session.prepare(request, candidate, candidate.default_schedule()));
  trial.load();
  trial.launch(session.queue.get(), binding.get());
  trial.verify();
}

void reads_longer_structs(const Session& session) {
  Trial trial(session, affine_problem(100), 1);
  run_as(session, trial, Lengthened(trial.request()).get());
}

void reads_shorter_structs(const Session& session) {
  Problem problem;
  multiply(problem, problem.input(kF32, {3, 5}), problem.input(kF32, {4, 5}));
  Trial trial(session, problem, 1);
  const sdk::AbiRequest abi(trial.request());
  TenonRequest request = *abi.get();
  TenonNode node = request.nodes[0];
  node.size = offsetof(TenonNode, attributes);
  std::memset(reinterpret_cast<uint8_t*>(&node) + node.size, kPoison, sizeof node - node.size);
  request.nodes = &node;
  run_as(session, trial, &request);
}

void expect_declined(const Session& session, const sdk::Request& request) {
  try {
    session.propose(sdk::AbiRequest(request).get());
    ADD_FAILURE() << "the plugin accepted what it cannot know";
  } catch (const Unsupported&) {
    SUCCEED();
  }
}

void add_unknown_value_cases(Catalog& catalog) {
  static constexpr uint32_t kUnknown = 0x7001;
  using Change = void (*)(sdk::Request&);
  const std::map<std::string, Change> changes{
      {"op", [](sdk::Request& r) { r.nodes[0].op = kUnknown; }},
      {"type", [](sdk::Request& r) { r.values[0].type = kUnknown; }},
      {"role", [](sdk::Request& r) { r.values[0].role = kUnknown; }},
      {"layout", [](sdk::Request& r) { r.values[0].layout = 0x7001700170017001; }},
      {"precision", [](sdk::Request& r) { r.precision = kUnknown; }},
      {"attribute", [](sdk::Request& r) { r.nodes[0].attributes[kUnknown] = {1}; }},
      {"instruction",
       [](sdk::Request& r) { r.nodes[0].expression.instructions.back().opcode = kUnknown; }},
      {"reduction",
       [](sdk::Request& r) {
         r.nodes[0] = {TENON_OP_REDUCE, {0}, {1}, {{TENON_ATTRIBUTE_REDUCTION, {kUnknown}}}};
       }},
  };
  for (const auto& [name, change] : changes) {
    catalog.add(Profile::Base, "contract/unknown/" + name,
                [apply = change](const Session& session) {
                  sdk::Request request = affine_problem(1).request;
                  apply(request);
                  expect_declined(session, request);
                });
  }
}

void proposes_the_same_every_time(const Session& session) {
  const sdk::AbiRequest request(affine_problem(1000).request);
  const auto summary = [&] {
    std::vector<std::pair<std::string, sdk::Schedule>> all;
    for (const sdk::Candidate& each : session.propose(request.get())) {
      all.emplace_back(each.id, each.default_schedule());
    }
    return all;
  };
  EXPECT_EQ(summary(), summary());
}

void refuses_an_unknown_candidate(const Session& session) {
  const sdk::AbiRequest request(affine_problem(8).request);
  TenonKernel* kernel = nullptr;
  auto info = sdk::sized<TenonKernelInfo>();
  EXPECT_NE(session.api.prepare(session.device.get(), request.get(), "no such candidate", nullptr,
                                0, &kernel, &info),
            TENON_OK);
  EXPECT_NE(take_error(), "");
}

void has_no_unknown_extension(const Session& session) {
  EXPECT_EQ(session.find_extension<void>("tenon.no_such_extension", 1), nullptr);
  EXPECT_EQ(session.find_extension<void>(TENON_REPLAY_EXTENSION, 0x7001), nullptr);
}

}  // namespace

Problem affine_problem(int64_t count) {
  Problem p;
  const int32_t x = p.input(kF32, {count});
  p.map({x}, {p.output(kF32, {count})},
        [](auto&, const Terms& in) { return Terms{(in[0] + 1) * 2}; });
  return p;
}

void add_negotiation_cases(Catalog& catalog) {
  const Profile base = Profile::Base;
  catalog.add(base, "contract/table", table_is_sound);
  catalog.add(base, "contract/host_versions", answers_any_host_version);
  catalog.add(base, "contract/structs/longer_host", accepts_a_longer_host);
  catalog.add(base, "contract/structs/device_info", fills_info_of_any_size);
  catalog.add(base, "contract/structs/longer_request", reads_longer_structs);
  catalog.add(base, "contract/structs/shorter_node", reads_shorter_structs);
  catalog.add(base, "contract/device/missing", refuses_a_missing_device);
  catalog.add(base, "contract/device/limits", limits_are_sound);
  catalog.add(base, "contract/device/features", features_are_sound);
  catalog.add(base, "contract/candidates/stable", proposes_the_same_every_time);
  catalog.add(base, "contract/unknown/candidate", refuses_an_unknown_candidate);
  catalog.add(base, "contract/unknown/extension", has_no_unknown_extension);
  add_unknown_value_cases(catalog);
}

}  // namespace tenon::conformance
