// Runs the target that TENON_FUZZ_TARGET names: under libFuzzer, or else on each file that is
// given.
#include <fstream>
#include <iostream>
#include <map>

#include "support/binary_cache.hpp"
#include "targets.hpp"
#include "tenon/sdk/error.hpp"

namespace tenon::fuzz {
namespace {

namespace fs = std::filesystem;

std::string target_name() {
  const char* name = std::getenv("TENON_FUZZ_TARGET");
  return name != nullptr ? name : "";
}

/// Returns the cause of a refusal. What is no clear refusal ends the process.
std::optional<std::string> attempt(std::string_view input) noexcept {
  static const auto target = [] {
    const std::map<std::string, void (*)(std::string_view)> targets{
        {"gguf", gguf},
        {"safetensors", safetensors},
        {"tokenizer", tokenizer},
        {"sentence_piece", sentence_piece},
        {"chat", chat},
        {"npy", npy},
        {"onnx", onnx},
        {"cache", cache},
        {"ir", ir}};
    small_context();  // libFuzzer counts in the plugin too, so it must stay loaded
    return targets.at(target_name());
  }();
  const auto refusal = [](const auto& error) {
    const std::string_view cause = error.what();
    if (error.status() == TENON_INTERNAL || cause == "std::bad_alloc") {
      std::cerr << "no clear refusal: " << cause << '\n';
      std::abort();
    }
    return error.what();
  };
  try {
    target(input);
    return std::nullopt;
  } catch (const Error& error) {
    return refusal(error);
  } catch (const sdk::Error& error) {
    return refusal(error);
  }
}

}  // namespace

const fs::path& scratch() {
  static const struct Owned {
    Owned() {
      std::string name = fs::temp_directory_path() / "tenon-fuzz-XXXXXX";
      path = mkdtemp(name.data());
    }
    Owned(const Owned&) = delete;
    Owned& operator=(const Owned&) = delete;
    ~Owned() {
      std::error_code ignored;
      fs::remove_all(path, ignored);
    }
    fs::path path;
  } folder;
  return folder.path;
}

fs::path write_file(const fs::path& name, std::string_view content) {
  fs::path path = scratch() / name;
  std::ofstream(path, std::ios::binary) << content;
  return path;
}

const Context& small_context() {
  static const Context context(
      Runtime({"threads=1", "memory_limit=32MB", "strategy=default", "cache_dir="}), "cpu");
  return context;
}

}  // namespace tenon::fuzz

#ifdef TENON_FUZZING
extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  tenon::fuzz::attempt({data, size});
  return 0;
}

extern "C" size_t LLVMFuzzerMutate(char* data, size_t size, size_t room);

extern "C" size_t LLVMFuzzerCustomMutator(char* data, size_t size, size_t room, unsigned seed) {
  const bool by_field = tenon::fuzz::target_name() == "onnx" && seed % 4 != 0;
  const std::string changed = by_field ? tenon::fuzz::changed_onnx({data, size}, seed) : "";
  return changed.empty() ? LLVMFuzzerMutate(data, size, room) : changed.copy(data, room);
}
#else
int main(int count, char** paths) {
  for (const char* path : std::span(paths, count).subspan(1)) {
    const auto refusal = tenon::fuzz::attempt(tenon::core::read_file(path));
    std::cout << (refusal ? "refused: " + *refusal : "read") << '\n';
  }
}
#endif
