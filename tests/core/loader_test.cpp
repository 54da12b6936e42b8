// Finding plugins, and settings.
#include <fstream>
#include <map>

#include "core/devices.hpp"

namespace tenon::test {
namespace {

namespace fs = std::filesystem;

class InFolder : public testing::Test {
 protected:
  void SetUp() override {
    std::string pattern = fs::temp_directory_path() / "tenon-test-XXXXXX";
    ASSERT_NE(mkdtemp(pattern.data()), nullptr);
    folder = pattern;
  }
  void TearDown() override {
    for (const auto& [name, before] : variables_) {
      before ? setenv(name.c_str(), before->c_str(), 1) : unsetenv(name.c_str());
    }
    fs::remove_all(folder);
  }
  void set(const std::string& name, const std::string& value) {
    const char* before = std::getenv(name.c_str());
    variables_.try_emplace(name,
                           before != nullptr ? std::optional<std::string>(before) : std::nullopt);
    setenv(name.c_str(), value.c_str(), 1);
  }
  void configure(const std::string& content) {
    std::ofstream(folder / "tenon.toml", std::ios::binary) << content;
    set("TENON_CONFIG", folder / "tenon.toml");
  }

  fs::path folder;

 private:
  std::map<std::string, std::optional<std::string>> variables_;
};

using Loader = InFolder;
using SettingsFile = InFolder;

Floats transposed_product(const Context& context) {
  const Graph graph;
  return evaluate(context, matmul(transpose(graph.constant("a", {2, 3}, Floats{1, 2, 3, 4, 5, 6})),
                                  graph.constant("b", {2, 2}, Floats{1, 0, 1, 1})));
}

TEST_F(Loader, TurnsDownEachBadPluginByNameAndKeepsTheOthers) {
  for (const char* name : {"newer", "unresolved", "incomplete", "foreign", "older"}) {
    fs::copy(test_plugin(name), folder);
  }
  std::ofstream(folder / "libtenon_empty.so").close();
  std::ofstream(folder / "libtenon_text.so") << "INPUT(libsomething.so)";
  fs::copy(test_plugin("example"), folder / "libtenon_cut.so");
  fs::resize_file(folder / "libtenon_cut.so", 20000);
  set("TENON_TEST_DONOR", test_plugin("example"));
  set("TENON_PLUGIN_PATH", folder.string() + ":" + (folder / "absent").string());

  const Runtime runtime;
  std::map<std::string, std::string> reasons;
  for (const TenonRejection& rejection : runtime.rejections()) {
    reasons[fs::path(rejection.path).stem()] = rejection.reason;
  }
  const std::map<std::string, std::string> expected{
      {"libtenon_newer", "upgrade Tenon"}, {"libtenon_unresolved", "function_of_an_old_library"},
      {"libtenon_incomplete", "is NULL"},  {"libtenon_foreign", "does not export tenon_plugin"},
      {"libtenon_empty", "is empty"},      {"libtenon_text", "no shared library"},
      {"libtenon_cut", "cut short"},       {"absent", "cannot be searched"}};
  for (const auto& [name, cause] : expected) {
    EXPECT_NE(reasons[name].find(cause), std::string::npos) << name << ": " << reasons[name];
  }
  EXPECT_TRUE(fails_with("upgrade Tenon", [&] { return Context(runtime, "newer"); }));
  EXPECT_EQ(transposed_product(Context(runtime, "older")), (Floats{5, 4, 7, 5, 9, 6}));
  EXPECT_EQ(transposed_product(Context(runtime, "cpu")), (Floats{5, 4, 7, 5, 9, 6}));
}

TEST_F(Loader, TheFirstPluginOfANameWins) {
  fs::copy(test_plugin("example"), folder);
  set("TENON_PLUGIN_PATH", test_plugin("example"));
  const Runtime runtime({"plugin_path=" + folder.string()});
  EXPECT_EQ(fs::path(runtime.find_device("example").plugin_path).parent_path(), folder);
  EXPECT_EQ(runtime.rejections()[0].path, test_plugin("example"));
}

TEST_F(Loader, ANamedDeviceStartsNoOtherPlugin) {
  const auto starts_example = [&](const std::function<void(const Runtime&)>& use) {
    use(Runtime({"plugin_path=" + test_plugin("example").string(),
                 "trace_file=" + (folder / "trace.json").string()}));
    std::string trace;
    std::getline(std::ifstream(folder / "trace.json"), trace, '\0');
    return trace.find("\"example\"") != std::string::npos;
  };
  EXPECT_FALSE(starts_example([](const Runtime& all) { transposed_product(Context(all, "cpu")); }));
  EXPECT_TRUE(starts_example([](const Runtime& all) { all.devices(); }));
}

TEST_F(Loader, OneGpuUnderTwoPluginsHasOneBudget) {
  set("TENON_TEST_DONOR", test_plugin("example"));
  for (const uint64_t gpus : {1, 2}) {
    const Runtime runtime(
        {"plugin_path=" + test_plugin("first").string() + ":" + test_plugin("second").string()});
    const std::array contexts{Context(runtime, "first"), Context(runtime, "second")};
    std::map<uint32_t, uint64_t> budgets;
    for (const Context& context : contexts) {
      budgets[context.device().hardware] = context.memory().budget;
    }
    EXPECT_EQ(budgets.size(), gpus);
    EXPECT_EQ(budgets.rbegin()->second, uint64_t{8} << 30);
    const Tensor held(contexts[0], TENON_TYPE_U8, {1000});
    EXPECT_EQ(contexts[1].memory().used, gpus == 1 ? 1000 : 0);
    set("TENON_TEST_TWO_GPUS", "1");
  }
}

TEST_F(SettingsFile, VariablesWinOverTheFileAndTheCallerOverBoth) {
  fs::create_directory(folder / "mine");
  fs::copy(test_plugin("example"), folder / "mine");
  configure(
      "\xef\xbb\xbf"
      "device = \"example\"\r\nplugin_path = [\"mine\"]\r\nthreads = 3\r\n");
  EXPECT_STREQ(Runtime().find_device().id, "example:0");
  set("TENON_DEVICE", "CPU");
  EXPECT_STREQ(Runtime().find_device().id, "cpu:0");
  EXPECT_STREQ(Runtime({"device=example:0"}).find_device().id, "example:0");
  EXPECT_EQ(Runtime({"threads=1"}).find_device().info->compute_units, 1U);
}

TEST_F(SettingsFile, ReachAPlugin) {
  configure("[plugins.cpu]\ntier = \"no such tier\"\n");
  EXPECT_TRUE(fails_with("no such tier", [] { return Context(Runtime(), "cpu"); }));
  set("TENON_PLUGINS_CPU_TIER", "another");
  EXPECT_TRUE(fails_with("another", [] { return Context(Runtime(), "cpu"); }));
}

TEST_F(SettingsFile, APluginsMayBeInEitherCaseAndAnUnknownOneIsReported) {
  configure("memory_limit = \"0.5GB\"\n[plugins.CPU]\ntier = \"BaseLine\"\nteir = 1\n");
  Journal journal;
  const Context context(Runtime({}, Journal::write, &journal), "cpu");
  EXPECT_TRUE(std::string_view(context.device().info->driver).ends_with("baseline"));
  EXPECT_EQ(context.memory().budget, 500'000'000U);
  EXPECT_EQ(journal.count("plugins.cpu.teir is set"), 1);
  EXPECT_EQ(journal.lines.size(), 1U);
}

TEST_F(SettingsFile, APathMayStartAtHome) {
  fs::create_directories(folder / "home/mine");
  fs::copy(test_plugin("example"), folder / "home/mine");
  set("HOME", folder / "home");
  configure("plugin_path = [\"~/mine\"]");
  EXPECT_STREQ(Runtime().find_device("example").id, "example:0");
}

TEST_F(SettingsFile, MistakesAreNamedWithTheirPlace) {
  const auto open = [] { return Runtime(); };
  configure("\n[fusion]\nenable = true\n");
  EXPECT_TRUE(fails_with(
      "tenon.toml:3: there is no setting \"fusion.enable\"; the nearest is \"fusion.enabled\"",
      open));
  configure("threads = -1");
  EXPECT_TRUE(fails_with("tenon.toml:1: threads is \"-1\", and must be a whole number", open));
  configure("\ndevice = cpu");
  EXPECT_TRUE(fails_with("tenon.toml:2: ", open));
  configure("");
  set("TENON_STRICT", "maybe");
  EXPECT_TRUE(fails_with("TENON_STRICT: strict is \"maybe\"", open));
  set("TENON_CONFIG", folder / "absent.toml");
  EXPECT_TRUE(fails_with("absent.toml, which is no file", open));
}

TEST_F(SettingsFile, TheLogReachesTheCallerAtItsLevel) {
  std::ofstream(folder / "libtenon_empty.so").close();
  set("TENON_PLUGIN_PATH", folder);
  std::string log;
  const auto keep = [](void* user, TenonLogLevel, const char* line) {
    *static_cast<std::string*>(user) += line;
  };
  const Runtime quiet({}, keep, &log);
  EXPECT_EQ(log, "");
  const Runtime talkative({"log_level=info"}, keep, &log);
  EXPECT_NE(log.find("libtenon_empty.so is not used"), std::string::npos);
}

}  // namespace
}  // namespace tenon::test
