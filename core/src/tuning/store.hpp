// The tuning cache: what was decided for a request, kept on disk.
#pragma once

#include "loader/device.hpp"
#include "support/binary_cache.hpp"
#include "tuning/roofline.hpp"

namespace tenon::core {

/// The outcome of tuning one request.
struct Verdict {
  enum class Kind { Default, Chosen, Unfused };

  Kind kind = Kind::Default;
  bool whole = false;  // no budget cut its search short
  std::string candidate{};
  sdk::Schedule schedule{};
  double default_seconds = 0;
  double seconds = 0;
  double roofline_seconds = 0;
  std::string summary{};  // for people: the ops, the shapes and the winner
};

/// One device's entries, in the user's cache and in the one that an application ships.
class Store {
 public:
  explicit Store(const Device& device);

  /// The same for all requests that differ only a little in their sizes, strides and alignment.
  std::string bucket_of(const sdk::Request& request) const;

  std::optional<Verdict> find(const std::string& bucket);
  void keep(const std::string& bucket, const Verdict& verdict);
  /// Measures it the first time.
  const Roofline& roofline();

 private:
  void remember(const std::string& bucket, const Verdict& verdict);
  std::optional<std::string> load(const std::string& name) const;
  void save(const std::string& name, const std::string& content) const;

  const Device& device_;
  std::string identity_;  // all that a verdict depends on beside its request
  std::array<BinaryCache, 2> caches_;
  std::map<std::string, Verdict> verdicts_;  // so that a cache which cannot be written costs once
  std::optional<Roofline> roofline_;
};

/// The folder of the tuning cache, or none.
std::filesystem::path tuning_folder(const Settings& settings);
/// The plugin and the device of an entry, and what it holds, on one line.
std::string describe_tuning_entry(std::string_view key, std::string_view content);

}  // namespace tenon::core
