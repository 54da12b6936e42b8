#include "support/error.hpp"

#include <array>
#include <cstring>

namespace tenon::core {
namespace {

// It has no destructor, so it neither pins the library in memory nor needs an allocation.
thread_local std::array<char, 4096> message_of_thread;

}  // namespace

const char* last_error() noexcept { return message_of_thread.data(); }

void set_last_error(const char* message) noexcept {
  size_t length = message == nullptr ? 0 : strnlen(message, message_of_thread.size() - 1);
  while (length > 0 && (message[length] & 0xc0) == 0x80) {
    --length;  // a long one is cut between two characters
  }
  if (length > 0) {
    std::memmove(message_of_thread.data(), message, length);
  }
  message_of_thread[length] = '\0';
}

}  // namespace tenon::core
