// tenon bench: a model, one product, or a built-in transformer block.
#include <strings.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <iomanip>
#include <numeric>
#include <random>

#include "commands/exec.hpp"
#include "commands/output.hpp"
#include "commands/random_data.hpp"
#include "console.hpp"
#include "hub/hub.hpp"

namespace tenon::host {
namespace {

struct Samples {
  std::vector<double> values;  // ascending

  /// Takes `count` samples after one that is thrown away.
  Samples(int count, const std::function<double()>& measure) {
    measure();
    std::generate_n(std::back_inserter(values), count, measure);
    std::ranges::sort(values);
  }
  double median() const {
    return (values[values.size() / 2] + values[(values.size() - 1) / 2]) / 2;
  }
  std::string text(double unit, int decimals) const {
    return fixed(median() / unit, decimals) + " (" + fixed(values.front() / unit, decimals) +
           " to " + fixed(values.back() / unit, decimals) + ")";
  }
};

/// The seconds of one run by the device's clock. Each sample holds about 20 ms of runs.
Samples time_runs(const Context& context, Executable& executable, const std::vector<Tensor>& inputs,
                  int repeats) {
  std::vector<Tensor> outputs = executable(inputs);
  const auto time = [&](int runs) {
    return context.time([&] {
      for (int i = 0; i < runs; ++i) {
        executable.run(inputs, outputs);
      }
    }) / runs;
  };
  time(1);
  const auto runs = static_cast<int>(std::clamp(0.02 / time(1), 1.0, 1000.0));
  return {repeats, [&] { return time(runs); }};
}

/// From a sum over more memory than any cache holds.
double read_bytes_per_second(const Context& context) {
  const auto rows =
      static_cast<int64_t>(std::min<uint64_t>(context.memory().budget / 16, 1 << 30) >> 16U);
  const Tensor data = random_tensor(context, TENON_TYPE_F32, {rows, 16384});
  const Graph graph;
  graph.output("sums", sum(graph.input("data", TENON_TYPE_F32, {rows, 16384})));
  Executable executable(context, graph);
  return static_cast<double>(data.bytes()) / time_runs(context, executable, {data}, 3).median();
}

Graph transformer_block(const Context& context, int64_t tokens, int64_t width) {
  constexpr int64_t kHead = 64;
  Graph graph;
  const auto project = [&](const Value& x, int64_t outputs) {
    return linear(x, graph.constant("weights", random_weights(context, "q4_0", outputs,
                                                              x.shape().back().factor)));
  };
  const Value x = graph.input("x", TENON_TYPE_F32, {tokens, width});
  const Value normed = rms_norm(x, {}, 1e-5);
  const auto heads = [&] { return reshape(project(normed, width), {1, tokens, -1, kHead}); };
  const std::vector<Value> parts{heads(), heads(), heads()};
  const Value mixed = x + project(reshape(attention(parts[0], parts[1], parts[2], {.causal = true}),
                                          {tokens, width}),
                                  width);
  const Value again = rms_norm(mixed, {}, 1e-5);
  const Value gate = project(again, 4 * width);
  graph.output("y", mixed + project(silu(gate) * project(again, 4 * width), width));
  return graph;
}

struct ModelSpeed {
  TenonDeviceEntry device;
  Samples prefill;
  Samples decode;
  uint64_t bytes_a_token;
  double bandwidth;
};

ModelSpeed time_model(const Context& context, const Model& model, const Options& options) {
  const double bandwidth = read_bytes_per_second(context);
  Options with_f16_cache = options;
  with_f16_cache.cache_type = options.cache_type.empty() ? "f16" : options.cache_type;
  const int64_t longest = std::max(options.prefill, options.decode);
  const Session session = open_session(context, model, with_f16_cache, options.depth + longest);
  std::mt19937 random(3);
  Tokens tokens(options.depth + longest);
  std::ranges::generate(tokens,
                        [&] { return static_cast<int32_t>(random() % model.info().vocabulary); });
  std::vector<uint32_t> sequences(options.sequences);
  std::iota(sequences.begin(), sequences.end(), 0);
  const auto for_each_sequence = [&](const std::function<void()>& work) {
    for (const uint32_t sequence : sequences) {
      session.select(sequence);
      work();
    }
  };
  for_each_sequence([&] { session.feed(std::span(tokens).first(options.depth)); });
  context.finish();

  const auto rate = [&](int64_t count, const std::function<void(std::span<const int32_t>)>& work) {
    return Samples(options.repeats, [&] {
      for_each_sequence([&] { session.rewind(options.depth); });
      const Stopwatch watch;
      if (count > 0) {
        work(std::span(tokens).subspan(options.depth, count));
      }
      return static_cast<double>(count) / watch.seconds();
    });
  };
  const Samples prefill = rate(options.prefill, [&](std::span<const int32_t> prompt) {
    session.feed(prompt);
    session.logits();
  });
  Samples decode = rate(options.decode, [&](std::span<const int32_t> each) {
    for (const int32_t token : each) {
      session.step(sequences, Tokens(sequences.size(), token));
    }
  });
  std::ranges::for_each(decode.values,
                        [&](double& each) { each *= static_cast<double>(options.sequences); });
  session.rewind(options.depth + options.decode / 2);
  const uint64_t bytes =
      session.info().step_weight_bytes / options.sequences + session.info().step_cache_bytes;

  return {context.device(), prefill, decode, bytes, bandwidth};
}

Json speed_as_json(const ModelSpeed& speed) {
  return {{"device", speed.device.id},
          {"device_name", speed.device.info->name},
          {"prefill_tokens_per_s", speed.prefill.median()},
          {"decode_tokens_per_s", speed.decode.median()},
          {"decode_bytes_per_token", speed.bytes_a_token},
          {"read_bytes_per_s", speed.bandwidth},
          {"prefill_samples", speed.prefill.values},
          {"decode_samples", speed.decode.values}};
}

void print_speeds(const std::vector<ModelSpeed>& speeds, const Options& options) {
  const auto row = [](const std::string& device, const std::string& prefill,
                      const std::string& decode, const std::string& share,
                      const std::string& name) {
    std::cout << std::left << std::setw(11) << device << std::setw(33) << prefill << std::setw(28)
              << decode << std::setw(22) << share << name << '\n';
  };
  std::cout << "tokens per second, at depth " << options.depth << '\n';
  row("device", "prefill of " + std::to_string(options.prefill),
      "decode of " + std::to_string(options.decode), "of read bandwidth", "");
  for (const ModelSpeed& each : speeds) {
    const double share =
        each.decode.median() * static_cast<double>(each.bytes_a_token) / each.bandwidth;
    row(each.device.id, each.prefill.text(1, 1), each.decode.text(1, 1),
        fixed(100 * share, 0) + "% of " + size_text(each.bandwidth) + "/s", each.device.info->name);
  }
}

}  // namespace

void bench_model(const Options& options) {
  const Runtime runtime = open_runtime(options);
  const Model model(locate_model(options.model));
  const bool all = strcasecmp(options.device.c_str(), "all") == 0;
  std::vector<ModelSpeed> speeds;
  for (const TenonDeviceEntry& device :
       all ? runtime.devices() : std::vector{runtime.find_device()}) {
    try {
      speeds.push_back(time_model(Context(runtime, device.id), model, options));
    } catch (const Error& error) {
      if (!all) {
        throw;
      }
      notice(std::string(device.id) + " is left out: " + error.what());
    }
  }
  if (!options.json) {
    print_speeds(speeds, options);
    return;
  }
  Json devices = Json::array();
  std::ranges::transform(speeds, std::back_inserter(devices), speed_as_json);
  print(all ? Json{{"devices", devices}} : devices[0]);
}

void bench_matmul(const Options& options) {
  const Context context(open_runtime(options));
  const int64_t m = options.sizes[0];
  const int64_t n = options.sizes[1];
  const int64_t k = options.sizes[2];
  const TenonType type = tenon_type_named(options.type.c_str());
  const Graph::Constant weights =
      random_weights(context, options.weights.empty() ? options.type : options.weights, n, k);
  // A few rows are bound by reading the weights, so those rotate among more copies than a cache
  // holds.
  const auto copies = static_cast<int>(
      m > 16 ? 1 : std::clamp<size_t>((256U << 20U) / weights.data.size() + 1, 1, 64));
  const bool fp8 = type == TENON_TYPE_F8_E4M3 || type == TENON_TYPE_F8_E5M2;
  const Graph graph;
  for (int i = 0; i < copies; ++i) {
    const std::string name = std::to_string(i);
    graph.output(name,
                 matmul(graph.input(name, type, {m, k}), transpose(graph.constant(name, weights)),
                        fp8 ? TENON_TYPE_BF16 : TENON_TYPE_NONE));
  }
  Executable executable(context, graph);
  Samples seconds =
      time_runs(context, executable, std::vector(copies, random_tensor(context, type, {m, k})),
                options.repeats);
  std::ranges::for_each(seconds.values, [&](double& each) { each /= copies; });
  const double rate = 2 * static_cast<double>(m) * static_cast<double>(n) * static_cast<double>(k) /
                      seconds.median();
  const char* kernel = executable.plan().launches[0]->kernel;
  if (options.json) {
    print({{"device", context.device().id},
           {"kernel", kernel},
           {"seconds", seconds.median()},
           {"flops_per_s", rate},
           {"samples", seconds.values}});
    return;
  }
  std::cout << context.device().id << ", " << kernel << ": " << seconds.text(1e-6, 1) << " us, "
            << fixed(rate / 1e9, 1) << " GFLOP/s\n";
}

void bench_onnx(const Options& options) {
  OnnxJob job(options, true);
  std::vector<Tensor> outputs = job.session(job.inputs);
  const Samples seconds(options.repeats, [&] {
    const Stopwatch watch;
    job.session.run(job.inputs, outputs);
    job.context.finish();
    return watch.seconds();
  });
  if (options.json) {
    print({{"device", job.context.device().id},
           {"seconds", seconds.median()},
           {"samples", seconds.values}});
    return;
  }
  std::cout << job.context.device().id << ": " << seconds.text(1e-3, 3) << " ms\n";
}

void bench_block(const Options& options) {
  constexpr int64_t kTokens = 32;
  constexpr int64_t kWidth = 512;
  const Runtime runtime = open_runtime(options);
  std::cout << "A transformer block of width " << kWidth << " with Q4_0 weights, on " << kTokens
            << " tokens:\n";
  for (const TenonDeviceEntry& device :
       options.device.empty() ? runtime.devices() : std::vector{runtime.find_device()}) {
    const Context context(runtime, device.id);
    Executable block(context, transformer_block(context, kTokens, kWidth));
    const Tensor x = random_tensor(context, TENON_TYPE_F32, {kTokens, kWidth});
    const std::vector<float> y = block({x})[0].to_vector<float>();
    std::cout << device.id << ": " << block.plan().launch_count << " launches, "
              << time_runs(context, block, {x}, options.repeats).text(1e-6, 0)
              << " us; the result's norm is "
              << fixed(std::sqrt(std::inner_product(y.begin(), y.end(), y.begin(), 0.0)), 1)
              << '\n';
  }
}

}  // namespace tenon::host
