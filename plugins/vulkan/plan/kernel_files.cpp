// The text of kernels/, embedded at build time.
#include <algorithm>

#include "plan/target.hpp"

namespace tenon::vulkan {
namespace {

struct KernelFile {
  std::string_view name;
  std::string_view text;
};

constexpr KernelFile kKernelFiles[] = {
#include "kernel_files.inc"
};

/// Replaces each `#include "name.glsl"` by that file the first time, and by nothing after.
std::string expanded(std::string_view name, std::set<std::string_view>& seen) {
  constexpr std::string_view kInclude = "\n#include \"";
  const auto* file = std::ranges::find(kKernelFiles, name, &KernelFile::name);
  if (file == std::end(kKernelFiles)) {
    fail(TENON_INTERNAL, "there is no kernel file ", name);
  }
  std::string whole;
  std::string_view rest = seen.insert(name).second ? file->text : "";
  for (size_t at = rest.find(kInclude); at != std::string_view::npos; at = rest.find(kInclude)) {
    whole += rest.substr(0, at + 1);
    rest.remove_prefix(at + kInclude.size());
    whole += expanded(rest.substr(0, rest.find('.')), seen);
    rest.remove_prefix(rest.find('\n'));
  }
  return whole.append(rest);
}

}  // namespace

std::string_view Target::kernel_file(std::string_view name) const {
  static const auto files = [] {
    std::map<std::string_view, std::string> all;
    for (const KernelFile& file : kKernelFiles) {
      std::set<std::string_view> seen;
      all[file.name] = expanded(file.name, seen);
    }
    return all;
  }();
  return files.at(name);
}

}  // namespace tenon::vulkan
