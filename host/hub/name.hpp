// The name of a model on the hub: hf:owner/name[@revision][/path][:quantization].
#pragma once

#include <string>

namespace tenon::host {

struct HubName {
  explicit HubName(const std::string& model);

  std::string text;        // as it was given
  std::string repository;  // owner/name
  std::string revision = "main";
  std::string path;  // a file or a subfolder, or empty
  std::string quantization;
};

/// Names from a user or a hub become paths in the cache, so none may lead elsewhere. This throws
/// unless `name` is relative and has no control character and no part that is empty, "." or "..".
const std::string& checked_path(const std::string& name, std::string_view kind);
/// The same for a name without slashes.
const std::string& checked_name(const std::string& name, std::string_view kind);

}  // namespace tenon::host
