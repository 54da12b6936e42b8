// A feed-forward block with Q4_0 weights, written as plain ops. The core fuses it into two
// launches.
#include <iostream>

#include "tenon/tenon.hpp"

int main() try {
  using namespace tenon;
  constexpr int64_t kWidth = 256;
  const Graph graph;
  const auto weights = [&](const char* name, float value) {
    const Value plain = graph.constant(name, {kWidth, kWidth}, std::vector(kWidth * kWidth, value));
    return quantize(plain, Scheme::gguf(TENON_FORMAT_Q4_0));
  };
  const Value x = graph.input("x", TENON_TYPE_F32, {1, kWidth});
  const Value normed = rms_norm(x, {}, 1e-5);
  const Value gate = silu(linear(normed, weights("gate", 1.0F / 16)));
  const Value hidden = gate * linear(normed, weights("up", 1.0F / 128));
  graph.output("y", x + linear(hidden, weights("down", 1.0F / 256)));

  const Context context;
  Executable block(context, graph);
  for (const TenonLaunchInfo* launch :
       std::span(block.plan().launches, block.plan().launch_count)) {
    std::cout << launch->device << ": " << launch->ops << '\n';
  }
  const Tensor input(context, {1, kWidth}, std::vector<float>(kWidth, 3));
  std::cout << "y[0] = " << block({input})[0].to_vector<float>()[0] << '\n';
} catch (const tenon::Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
