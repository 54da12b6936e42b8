#include "files/gguf_writer.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <utility>

#include "error.hpp"

namespace tenon::models {
namespace {

namespace fs = std::filesystem;

constexpr uint32_t kVersion = 3;
constexpr uint64_t kAlignment = 32;

uint64_t aligned(uint64_t bytes) { return (bytes + kAlignment - 1) / kAlignment * kAlignment; }

template <class... Numbers>
std::string packed(Numbers... numbers) {
  std::string bytes;
  (bytes.append(reinterpret_cast<const char*>(&numbers), sizeof numbers), ...);
  return bytes;
}

std::string packed_text(std::string_view characters) {
  return packed(uint64_t{characters.size()}).append(characters);
}

template <class Number>
std::string packed_list(GgufValueType type, const std::vector<Number>& values) {
  return packed(kArray, type, uint64_t{values.size()})
      .append(reinterpret_cast<const char*>(values.data()), values.size() * sizeof(Number));
}

}  // namespace

void GgufKeys::set(const std::string& key, std::string_view value) {
  encoded[key] = packed(kString) + packed_text(value);
}
void GgufKeys::set_count(const std::string& key, int64_t value) {
  encoded[key] = packed(kU32, static_cast<uint32_t>(value));
}
void GgufKeys::set_real(const std::string& key, double value) {
  encoded[key] = packed(kF32, static_cast<float>(value));
}
void GgufKeys::set_flag(const std::string& key, bool value) { encoded[key] = packed(kBool, value); }
void GgufKeys::set_list(const std::string& key, const std::vector<float>& values) {
  encoded[key] = packed_list(kF32, values);
}
void GgufKeys::set_list(const std::string& key, const std::vector<int32_t>& values) {
  encoded[key] = packed_list(kI32, values);
}
void GgufKeys::set_list(const std::string& key, const std::vector<uint64_t>& values) {
  encoded[key] = packed_list(kU64, values);
}
void GgufKeys::set_list(const std::string& key, const std::vector<bool>& values) {
  encoded[key] = packed_list(kBool, std::vector<uint8_t>(values.begin(), values.end()));
}

void GgufKeys::set_list(const std::string& key, const std::vector<std::string>& values) {
  std::string& bytes = encoded[key] = packed(kArray, kString, uint64_t{values.size()});
  for (const std::string& value : values) {
    bytes += packed_text(value);
  }
}

GgufWriter::GgufWriter(fs::path path, const GgufKeys& keys,
                       const std::vector<std::pair<std::string, Weight>>& tensors)
    : path_(std::move(path)) {
  std::string header =
      "GGUF" + packed(kVersion, uint64_t{tensors.size()}, uint64_t{keys.encoded.size()});
  for (const auto& [key, value] : keys.encoded) {
    header += packed_text(key) + value;
  }
  uint64_t end = 0;
  for (const auto& [name, tensor] : tensors) {
    const TensorType& type = tensor_type_of(tensor);
    header += packed_text(name) + packed(static_cast<uint32_t>(tensor.shape.size()));
    for (auto size = tensor.shape.rbegin(); size != tensor.shape.rend(); ++size) {
      header += packed(*size);
    }
    header += packed(type.id, starts_.emplace_back(end));
    end += aligned(stored_bytes(tensor.shape, type.block, type.block_bytes, path_, name));
  }
  for (uint64_t& start : starts_) {
    start += aligned(header.size());
  }

  if (std::error_code ignored; fs::exists(path_, ignored) && !fs::is_regular_file(path_, ignored)) {
    refuse(path_, "cannot be written: it is no regular file");
  }
  for (int attempt = 0; descriptor_ < 0; ++attempt) {
    partial_ = text(path_.string(), ".partial-", getpid(), "-", attempt);
    descriptor_ = open(partial_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (descriptor_ < 0 && errno != EEXIST) {
      give_up();
    }
  }
  // In the place of a closed standard descriptor, it would get all that the application prints.
  const int moved = fcntl(descriptor_, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
  if (moved < 0) {
    give_up();
  }
  close(std::exchange(descriptor_, moved));
  write_at(0, std::as_bytes(std::span(header)));
  if (ftruncate(descriptor_, static_cast<off_t>(aligned(header.size()) + end)) != 0) {
    give_up();
  }
}

GgufWriter::~GgufWriter() { discard(); }

void GgufWriter::discard() {
  if (descriptor_ >= 0) {
    close(std::exchange(descriptor_, -1));
    unlink(partial_.c_str());
  }
}

void GgufWriter::give_up() {
  const std::string cause = std::generic_category().message(errno);
  discard();
  refuse(path_, "cannot be written: ", cause);
}

void GgufWriter::write_at(uint64_t position, std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const ssize_t done =
        pwrite(descriptor_, bytes.data(), bytes.size(), static_cast<off_t>(position));
    if (done < 0 && errno != EINTR) {
      give_up();
    }
    bytes = bytes.subspan(std::max<ssize_t>(done, 0));
    position += std::max<ssize_t>(done, 0);
  }
}

void GgufWriter::write(size_t tensor, uint64_t offset, std::span<const std::byte> bytes) {
  write_at(starts_[tensor] + offset, bytes);
}

void GgufWriter::finish() {
  if (fsync(descriptor_) != 0 || rename(partial_.c_str(), path_.c_str()) != 0) {
    give_up();
  }
  close(std::exchange(descriptor_, -1));
}

}  // namespace tenon::models
