// Lists the backends and switches among them: one graph, with a symbolic size, runs on each device.
#include <iostream>

#include "tenon/tenon.hpp"

int main() try {
  using namespace tenon;
  const Graph graph;
  const Value x = graph.input("x", TENON_TYPE_F32, {graph.symbol("rows", 1, 1024), 2});
  const Value weights = graph.constant("weights", {3, 2}, std::vector<float>{1, 0, 0, 1, 1, 1});
  graph.output("y", maximum(linear(x, weights) - 2, 0));

  const Runtime runtime;
  for (const TenonDeviceEntry& device : runtime.devices()) {
    const Context context(runtime, device.id);
    Executable layer(context, graph);
    const Tensor input(context, {2, 2}, std::vector<float>{1, 2, 3, 4});
    std::cout << device.id << ":";
    for (const float value : layer({input})[0].to_vector<float>()) {
      std::cout << ' ' << value;
    }
    std::cout << '\n';
  }
} catch (const tenon::Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
