#include "hub/hash.hpp"

#include <openssl/sha.h>

#include <fstream>
#include <vector>

#include "console.hpp"
#include "environment.hpp"

namespace tenon::host {
namespace {

template <class Update>
void read_pieces(const std::filesystem::path& path, const std::string& label, Update update) {
  constexpr uint64_t kLongToRead = 1 << 29;
  const uint64_t size = std::filesystem::file_size(path);
  Progress progress("checking " + label, size,
                    size > kLongToRead && !switched_on("HF_HUB_DISABLE_PROGRESS_BARS"));
  std::ifstream file(path, std::ios::binary);
  std::vector<char> piece(1 << 18);
  for (uint64_t done = 0; file; progress.update(done += file.gcount())) {
    file.read(piece.data(), std::ssize(piece));
    update(piece.data(), file.gcount());
  }
  if (!file.eof()) {
    const std::string cause = std::generic_category().message(errno);
    throw std::runtime_error("cannot read " + path.string() + ": " + cause);
  }
}

}  // namespace

bool is_hash(const std::string& etag) {
  return (etag.size() == size_t{2} * SHA_DIGEST_LENGTH ||
          etag.size() == size_t{2} * SHA256_DIGEST_LENGTH) &&
         etag.find_first_not_of("0123456789abcdef") == std::string::npos;
}

bool has_hash(const std::filesystem::path& file, const std::string& etag,
              const std::string& label) {
  std::vector<unsigned char> digest(etag.size() / 2);
  if (digest.size() == SHA256_DIGEST_LENGTH) {
    SHA256_CTX state;
    SHA256_Init(&state);
    read_pieces(file, label,
                [&](const char* data, size_t count) { SHA256_Update(&state, data, count); });
    SHA256_Final(digest.data(), &state);
  } else {
    const std::string header = "blob " + std::to_string(std::filesystem::file_size(file)) + '\0';
    SHA_CTX state;
    SHA1_Init(&state);
    SHA1_Update(&state, header.data(), header.size());
    read_pieces(file, label,
                [&](const char* data, size_t count) { SHA1_Update(&state, data, count); });
    SHA1_Final(digest.data(), &state);
  }
  for (size_t i = 0; i < digest.size(); ++i) {
    if (std::stoi(etag.substr(2 * i, 2), nullptr, 16) != digest[i]) {
      return false;
    }
  }
  return true;
}

}  // namespace tenon::host
