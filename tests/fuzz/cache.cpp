// Whatever a cache holds, the answer stays right.
#include "support/binary_cache.hpp"
#include "targets.hpp"

namespace tenon::fuzz {
namespace {

Runtime with_cache(bool frozen) {
  return Runtime({"threads=1", "strategy=autotune", "cache_dir=" + scratch().string(),
                  frozen ? "tuning.frozen=true" : "tuning.frozen=false"});
}

void multiply(const Runtime& runtime, bool tunes) {
  constexpr int64_t kSize = 48;
  const Graph graph;
  const Value x = graph.input("x", TENON_TYPE_F32, {kSize, kSize});
  graph.output("y", matmul(x, x) + 1);
  const Context context(runtime, "cpu");
  Executable executable(context, graph);
  if (tunes) {
    executable.tune({}, [](const TenonTuningReport&) {});
  }
  const std::vector<float> ones(kSize * kSize, 1);
  if (executable({Tensor(context, {kSize, kSize}, ones)})[0].to_vector<float>() !=
      std::vector<float>(ones.size(), kSize + 1)) {
    throw Error(TENON_INTERNAL, "the answer is wrong");
  }
}

}  // namespace

void cache(std::string_view input) {
  static const core::BinaryCache stored(scratch() / "tuning");
  static const std::vector<core::BinaryCache::Entry> entries = [] {
    multiply(with_cache(false), true);
    return stored.entries();
  }();
  static const Runtime runtime = with_cache(true);
  if (entries.empty()) {
    throw Error(TENON_INTERNAL, "tuning stored nothing");
  }
  for (const core::BinaryCache::Entry& entry : input.empty() ? decltype(entries)() : entries) {
    if (input[0] == 'F') {
      write_file(entry.path, input.substr(1));
    } else {
      stored.store(entry.key, input.substr(1));
    }
  }
  multiply(runtime, false);
  runtime.list_cache(TENON_CACHE_TUNING, [](const TenonCacheEntry&) {});
}

}  // namespace tenon::fuzz
