// A kernel that is written once and runs on each device: the running sums of each row.
#include <iostream>

#include "tenon/program.hpp"
#include "tenon/tenon.hpp"

constexpr int kWidth = 64;

/// A cube takes a row. In each step a unit adds the value that lies twice as far back as before.
void running_sums(tenon::sdk::ProgramBuilder& k) {
  using namespace tenon::sdk;
  const Memory x = k.buffer(0, TENON_TYPE_F32);
  const Memory y = k.buffer(1, TENON_TYPE_F32);
  const Memory row = k.shared(TENON_TYPE_F32, kWidth);
  const Term unit = k.unit();
  const Term element = k.cube() * kWidth + cast(unit, TENON_TYPE_I64);
  row.store(unit, x[element]);
  for (int distance = 1; distance < kWidth; distance *= 2) {
    k.sync(TENON_SCOPE_CUBE);
    const Term earlier = select(unit >= distance, row[maximum(unit - distance, 0)], k.real(0));
    k.sync(TENON_SCOPE_CUBE);
    row.store(unit, row[unit] + earlier);
  }
  y.store(element, row[unit]);
}

int main() try {
  using namespace tenon;
  sdk::ProgramBuilder kernel;
  running_sums(kernel);
  const Graph graph;
  const Value x = reshape(cast(iota(graph, 2 * kWidth), TENON_TYPE_F32), {2, kWidth});
  graph.output("y", launch(graph, kernel,
                           {.name = "running_sums",
                            .inputs = {x},
                            .outputs = {{TENON_TYPE_F32, x.shape()}},
                            .count = 2 * kWidth,
                            .schedule = {kWidth, 1, 1}})[0]);

  const Runtime runtime;
  for (const TenonDeviceEntry& device : runtime.devices()) {
    const auto y = Executable(Context(runtime, device.id), graph)({})[0].to_vector<float>();
    std::cout << device.id << ": " << y[3] << ' ' << y[kWidth - 1] << ' ' << y.back() << '\n';
  }
} catch (const tenon::Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
