// A C++ application and a C++ plugin's classes, as of version 1.0. It must compile with today's
// headers.
#include "tenon/program.hpp"

#include "tenon/external.hpp"
#include "tenon/models.hpp"
#include "tenon/onnx.hpp"
#include "tenon/sdk/backend.hpp"
#include "tenon/tenon.hpp"

using namespace tenon;

Graph graph_of_most_kinds() {
  const Graph graph;
  const Dim rows = graph.symbol("rows", 1, 8);
  const Value x = graph.input("x", TENON_TYPE_F32, {rows, 64});
  const Value places = iota(graph, rows);
  const Value w = graph.constant("w", {64, 64}, std::vector<float>(4096));
  const Value packed = quantize(w, Scheme::scaled(TENON_TYPE_I8, 0, TENON_TYPE_F32));
  const Value heads = reshape(linear(layer_norm(x, {}, {}, 1e-5), packed), {1, -1, 2, 32});
  const Value mixed = attention(heads, heads, heads, {.causal = true, .window = 4, .scale = 1});
  scatter(graph.state("cache", TENON_TYPE_F16, {8, 64}), places, select(x > 0, x, 1 - gelu(x)));
  graph.output("y", argmax(concat({mixed, slice(mixed, 2, 0, 1)}, 2), -1, true));
  graph.output("z", gather(dequantize(quantize(w, Scheme::nvfp4())), places) + mean(x, 0));

  sdk::ProgramBuilder k;
  const sdk::Memory from = k.buffer(0, TENON_TYPE_F32);
  const sdk::Memory to = k.buffer(1, TENON_TYPE_F32);
  k.each([&](sdk::Term i) { to.store(i, from[i] * 2); });
  k.sync(TENON_SCOPE_CUBE);
  graph.output("twice", launch(graph, k, {"twice", {w}, {{TENON_TYPE_F32, {4096}}}, 4096})[0]);
  graph.opportunities();
  return graph;
}

void run_graph(void* stream, float* own) {
  const Runtime runtime({"strict=true"});
  const Context context = context_on_stream(runtime, runtime.devices()[0].id, stream);
  auto watcher = [](std::string_view, uint64_t, uint64_t) { return true; };
  context.watch(watcher);
  Executable executable(context, graph_of_most_kinds(), TENON_PRECISION_TF32);
  executable.tune({1}, [](const TenonTuningReport&) {});
  const Tensor input = wrap(context, own, TENON_TYPE_F32, {1, 64});
  context.time([&] { executable({input.view(0, input.type(), input.shape())}); });
  executable.state("cache").read(std::span(own, executable.plan({1}).state_bytes / 4));
  signal(context, stream_of(context));
  (Stream(context).value(input) * 2).to_vector<float>();
  runtime.list_cache(TENON_CACHE_TUNING, [](const TenonCacheEntry&) {});
  runtime.export_cache("shipped");
  OnnxSession(context, OnnxModel("model.onnx"))({input});
}

std::string generate(const Model& model, const Tokenizer& tokenizer) {
  const Context context;
  model.write(context, "q8_0", "written.gguf");
  const Session session(context, model, {.context_length = 64, .sequence_count = 2});
  session.feed(tokenizer.encode_chat({{"user", "Hello"}}));
  session.rewind(session.info().position - 1);
  session.select(1);
  session.score(tokenizer.encode("Hello", false));
  session.step(std::array<uint32_t, 1>{0}, Tokens{session.likeliest()});
  const TextStream text(tokenizer);
  return text.push(session.sample(Sampler({.temperature = 1, .top_k = 4}))) + text.flush();
}

/// The SDK may give a class more virtual functions, but no more pure ones.
class VendorQueue final : public sdk::Queue {
  void write(const sdk::Region&, std::span<const std::byte>) override;
  void read(std::span<std::byte>, const sdk::Region&) override;
  void copy(const sdk::Region&, const sdk::Region&, uint64_t) override;
  void fill(const sdk::Region&, uint8_t, uint64_t) override;
  void launch(const std::shared_ptr<sdk::Binding>&, sdk::SymbolValues) override;
  std::shared_ptr<sdk::Event> record(bool) override;
  void wait(const std::shared_ptr<sdk::Event>&) override;
  void finish() override;
};

class VendorDevice final : public sdk::Device {
  std::shared_ptr<sdk::Buffer> allocate(uint64_t) override;
  std::shared_ptr<sdk::Queue> create_queue() override;
  std::vector<sdk::Candidate> propose(const sdk::Request&) override;
  std::shared_ptr<sdk::Kernel> prepare(const sdk::Request&, const sdk::Candidate&,
                                       const sdk::Schedule&) override;
  sdk::Extensions extensions() const override { return {.replay = true, .memory = true}; }
  std::shared_ptr<sdk::Replay> record(std::vector<sdk::Launch>) override;
  uint64_t free_bytes() override;
};

static_assert(!std::is_abstract_v<VendorQueue> && !std::is_abstract_v<VendorDevice>);
