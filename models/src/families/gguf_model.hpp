// What families read GGUF's keys with.
#pragma once

#include "error.hpp"
#include "families/model.hpp"
#include "files/gguf.hpp"

namespace tenon::models {

/// The keys that start with an architecture's name.
class Keys {
 public:
  Keys(const Gguf& file, const std::string& architecture)
      : gguf(file), prefix_(architecture + ".") {}

  std::optional<double> number(const std::string& key) const { return gguf.number(prefix_ + key); }
  std::optional<std::string_view> string(const std::string& key) const {
    return gguf.string(prefix_ + key);
  }
  double required(const std::string& key) const;
  double positive(const std::string& key, double otherwise) const;
  int64_t size(const std::string& key, std::optional<double> otherwise = {}) const;
  /// Refuses a key that is there with another value.
  void require(const std::string& key, int64_t value, std::string_view reason) const;

  template <class... Parts>
  [[noreturn]] void refuse(const std::string& key, const Parts&... cause) const {
    models::refuse(gguf.name(), prefix_, key, cause...);
  }

  const Gguf& gguf;

 private:
  std::string prefix_;
};

/// Sets the model's RoPE, and lengthens its context to what a scaling is made for.
void read_rope(const Keys& keys, Model& model);
/// Gives all layers the file's window. llama.cpp neither reads nor writes one for these families.
void read_window(const Keys& keys, Model& model);
/// Files of release 1.0 have a folder's YaRN factors under keys that llama.cpp ignores. They bear
/// no mark, and are known by the keys that they have and lack.
bool written_by_release_1_0(const Gguf& gguf);

}  // namespace tenon::models
