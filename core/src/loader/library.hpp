// Shared libraries, through Boost.DLL.
#pragma once

#include <filesystem>
#include <memory>

#include "tenon/plugin.h"

namespace tenon::core {

struct Library {
  std::shared_ptr<void> handle;
  decltype(&tenon_plugin) entry = nullptr;

  /// Throws the reason why the file is no plugin.
  static Library open(const std::filesystem::path& path);
};

/// The folder that libtenon was loaded from.
std::filesystem::path own_folder();

}  // namespace tenon::core
