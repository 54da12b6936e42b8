// Each entry of a plugin fails in turn, at each of its calls.
#include <dlfcn.h>

#include "core/devices.hpp"
#include "core/failing.hpp"
#include "tenon/external.hpp"

namespace tenon::test {
namespace {

class Failures : public testing::TestWithParam<const char*> {
 protected:
  void SetUp() override {
    setenv("TENON_TEST_DONOR", (build_folder() / "lib/tenon/plugins/libtenon_cpu.so").c_str(), 1);
    void* library = dlopen(path_.c_str(), RTLD_NOW | RTLD_LOCAL);
    ASSERT_NE(library, nullptr) << dlerror();
    cue = reinterpret_cast<decltype(&tenon_failing_cue)>(dlsym(library, "tenon_failing_cue"))();
    *cue = {};
    expected_ = work(open(false));
  }
  void TearDown() override { unsetenv("TENON_TEST_DONOR"); }

  Context open(bool tunes) const {
    return Context(Runtime(after_plain_settings(
                       {"plugin_path=" + path_.string(), "strict=true", "cache_dir=", "threads=1",
                        tunes ? "strategy=autotune" : "strategy=default"})),
                   "failing");
  }

  /// A graph with packed weights and state, run on our own memory until it is replayed; and then a
  /// lazy stream.
  static Floats work(const Context& context) {
    const Graph graph;
    const Value weights =
        quantize(graph.constant("w", {32, 64}, noise(2048)), Scheme::gguf(TENON_FORMAT_Q8_0));
    const Value total = graph.state("total", kF32, {4, 32});
    const Value x = graph.input("x", kF32, {4, 64});
    assign(total, total + linear(rms_norm(x, {}, 1e-5), weights));
    graph.output("y", softmax(linear(total, graph.constant("v", {64, 32}, noise(2048, 3))) / 64));
    Executable executable(context, graph);
    const auto own = std::make_shared<Floats>(noise(256, 2));
    const Tensor input = wrap(context, own->data(), kF32, {4, 64}, own);
    EXPECT_EQ(address_of(input), own->data());
    std::vector<Tensor> outputs = executable({input});
    context.time([&] {
      for (int run = 0; run < 3; ++run) {
        executable.run({&input, 1}, outputs);
      }
    });
    signal(context, own->data());
    context.finish();
    return (Stream(context).value(outputs[0]) * 2 + 1).to_vector<float>();
  }

  /// A failure is either made up for, or reported with the plugin's words.
  void attempt(bool tunes) {
    std::optional<Context> context;
    try {
      context = open(tunes);
      EXPECT_TRUE(near(work(*context), expected_));
    } catch (const Error& error) {
      EXPECT_TRUE(cue->failed) << error.what();
      EXPECT_NE(std::string_view(error.what()).find(kPlantedCause), std::string_view::npos)
          << error.what();
    }
    if (context && cue->failed && cue->status == TENON_OUT_OF_MEMORY) {
      EXPECT_TRUE(near(work(*context), expected_));
    }
  }

  void sweep(TenonStatus status, bool tunes) {
    // A tuner calls so often that the later calls are sampled.
    for (int64_t call = 1;; call += 1 + call / (tunes ? 2 : 16)) {
      SCOPED_TRACE("call " + std::to_string(call));
      *cue = {.entry = GetParam(), .call = call, .status = status};
      attempt(tunes);
      EXPECT_EQ(cue->live_objects, 0);
      if (!cue->failed) {
        made_ = made_ || call > 1;
        return;
      }
      *cue = {};
      EXPECT_TRUE(near(work(open(false)), expected_));
    }
  }

  bool was_called() const { return made_; }

  Cue* cue = nullptr;

 private:
  const std::filesystem::path path_ = build_folder() / "tests/plugins/failing/libtenon_failing.so";
  Floats expected_;
  bool made_ = false;
};

using CountedCalls = Failures;

TEST_F(CountedCalls, SizesThatTakeTurnsKeepTheirReplays) {
  const Context context = open(false);
  const Graph graph;
  const Value x = graph.input("x", kF32, {graph.symbol("rows", 1, 16), 2});
  graph.output("y", matmul(x, transpose(softmax(x * 0))));
  Executable executable(context, graph);
  const Tensor input(context, {16, 2}, Floats(32, 3));
  const Tensor output(context, kF32, {16, 16});
  *cue = {.entry = "replay_record"};
  for (int turn = 0; turn < 4; ++turn) {
    for (const int64_t rows : {2, 9, 5}) {
      output.write(std::span<const float>(Floats(256, 0)));
      std::vector<Tensor> outputs{output.view(0, kF32, {rows, rows})};
      executable.run(std::vector{input.view(0, kF32, {rows, 2})}, outputs);
      Floats expected(rows * rows, 3);
      expected.resize(256);
      EXPECT_EQ(output.to_vector<float>(), expected);
    }
    EXPECT_EQ(cue->calls, turn == 0 ? 0 : 3);
  }
}

TEST_P(Failures, OutOfMemoryLeavesTheContextWorking) {
  sweep(TENON_OUT_OF_MEMORY, false);
  sweep(TENON_OUT_OF_MEMORY, true);
  EXPECT_TRUE(was_called());
}

TEST_P(Failures, ALostDeviceLeavesNothingBehind) {
  sweep(TENON_DEVICE_FAILED, false);
  sweep(TENON_DEVICE_FAILED, true);
  EXPECT_TRUE(was_called());
}

INSTANTIATE_TEST_SUITE_P(Entries, Failures,
                         testing::Values("instance_create", "device_info", "device_create",
                                         "buffer_create", "queue_create", "queue_finish", "write",
                                         "read", "copy", "fill", "event_record", "queue_wait",
                                         "propose", "prepare", "bind", "launch", "replay_record",
                                         "replay_launch", "packing_choose", "packing_pack",
                                         "timestamp_record", "timestamp_elapsed", "estimate",
                                         "temperature_read", "free_bytes", "wrap_memory", "address",
                                         "wrap_stream"),
                         [](const auto& each) { return each.param; });

}  // namespace
}  // namespace tenon::test
