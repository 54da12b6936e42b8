// Where the Vulkan loader and shaderc are looked for.
#pragma once

#include "tenon/sdk/driver/library.hpp"

namespace tenon::vulkan {

/// Looks for each of the names on the library path, beside libtenon, and among the install's
/// fallbacks. Without any it throws TENON_UNAVAILABLE, with the `cure`.
inline sdk::Library open_library(std::initializer_list<std::string_view> names,
                                 std::string_view cure) {
  std::vector<std::string> paths;
  for (const char* folder : {"", "$ORIGIN/../", "$ORIGIN/../../", "$ORIGIN/../fallback/"}) {
    for (const std::string_view name : names) {
      paths.push_back(sdk::text(folder, name));
    }
  }
  const sdk::Library found(paths);
  if (!found.is_open()) {
    sdk::fail(TENON_UNAVAILABLE, found.error(), ": ", cure);
  }
  return sdk::Library({found.file()});  // so that later errors name the file
}

}  // namespace tenon::vulkan
