#include "onnx/external_data.hpp"

#include <algorithm>
#include <vector>

#include "error.hpp"

namespace tenon::models::onnx {
namespace {

namespace fs = std::filesystem;

/// In Hugging Face's cache, a file in CACHE/REPOSITORY/snapshots/ is a link into REPOSITORY/blobs/,
/// where a large one is in turn a link into CACHE/blobs/. Nothing, if `folder` is in no snapshot.
std::vector<fs::path> blob_folders(fs::path folder) {
  for (; folder.has_relative_path(); folder = folder.parent_path()) {
    const fs::path repository = folder.parent_path();
    if (folder.filename() == "snapshots" &&
        repository.filename().string().find("--") != std::string::npos) {
      // These are not resolved: a link named blobs, which came with a model, opens no other folder.
      return {repository / "blobs", repository.parent_path() / "blobs"};
    }
  }
  return {};
}

}  // namespace

fs::path external_data_path(const fs::path& model, const fs::path& location) {
  const fs::path folder = fs::canonical(fs::absolute(model).parent_path());
  const auto leads_inside = [&] {
    std::vector<fs::path> roots = blob_folders(folder);
    roots.push_back(folder);
    roots.push_back(fs::canonical(model).parent_path());
    const fs::path target = fs::weakly_canonical(folder / location);
    return std::ranges::any_of(roots, [&](const fs::path& root) {
      return std::ranges::mismatch(root, target).in1 == root.end();
    });
  };
  require(!location.empty() && location.is_relative() &&
              std::ranges::count(location, fs::path("..")) == 0 && leads_inside(),
          "its external data \"", location.string(), "\" lies outside the model's folder");
  return folder / location;
}

}  // namespace tenon::models::onnx
