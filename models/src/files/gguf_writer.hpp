// Writes a GGUF file, version 3. It stands under its name only once it is whole.
#pragma once

#include <span>

#include "files/gguf.hpp"

namespace tenon::models {

/// The keys of a file. Setting one again replaces it.
class GgufKeys {
 public:
  void set(const std::string& key, std::string_view value);
  void set_count(const std::string& key, int64_t value);
  void set_real(const std::string& key, double value);
  void set_flag(const std::string& key, bool value);
  void set_list(const std::string& key, const std::vector<std::string>& values);
  void set_list(const std::string& key, const std::vector<float>& values);
  void set_list(const std::string& key, const std::vector<int32_t>& values);
  void set_list(const std::string& key, const std::vector<uint64_t>& values);
  void set_list(const std::string& key, const std::vector<bool>& values);

  /// Each value as a file holds it, with its type.
  std::map<std::string, std::string> encoded;
};

class GgufWriter {
 public:
  /// Only the type, the format and the shape of each tensor count.
  GgufWriter(std::filesystem::path path, const GgufKeys& keys,
             const std::vector<std::pair<std::string, Weight>>& tensors);
  GgufWriter(const GgufWriter&) = delete;
  GgufWriter& operator=(const GgufWriter&) = delete;
  /// Removes a file that was not finished.
  ~GgufWriter();

  /// It has its header and its full length from the start, so it can be read before it is filled.
  const std::filesystem::path& partial_path() const { return partial_; }
  void write(size_t tensor, uint64_t offset, std::span<const std::byte> bytes);
  void finish();

 private:
  void write_at(uint64_t position, std::span<const std::byte> bytes);
  [[noreturn]] void give_up();
  void discard();

  std::filesystem::path path_;
  std::filesystem::path partial_;
  int descriptor_ = -1;
  std::vector<uint64_t> starts_;
};

}  // namespace tenon::models
