#include "files/mapping.hpp"

#include <sched.h>
#include <sys/mman.h>

#include <cerrno>
#include <cstdint>
#include <mutex>
#include <system_error>

namespace tenon::models {
namespace {

/// The handler may take it, because its holder never reads a mapping and so never faults.
class SpinLock {
 public:
  void lock() {
    while (held_.test_and_set(std::memory_order_acquire)) {
      sched_yield();
    }
  }
  void unlock() { held_.clear(std::memory_order_release); }

 private:
  std::atomic_flag held_;
};

SpinLock mappings_lock;
Mapping* first_mapping = nullptr;
bool handler_installed = false;
struct sigaction earlier_action;

struct sigaction current_action() {
  struct sigaction action{};
  sigaction(SIGBUS, nullptr, &action);
  return action;
}

void pass_on(int number, siginfo_t* info, void* context) {
  const bool sent = info->si_code <= 0;
  if (earlier_action.sa_handler == SIG_IGN && sent) {
    return;
  }
  if (earlier_action.sa_handler == SIG_DFL || earlier_action.sa_handler == SIG_IGN) {
    std::signal(number, SIG_DFL);
    std::raise(number);
  } else if ((earlier_action.sa_flags & SA_SIGINFO) != 0) {
    earlier_action.sa_sigaction(number, info, context);
  } else {
    earlier_action.sa_handler(number);
  }
}

}  // namespace

Mapping::Mapping(int descriptor, size_t size, std::string version)
    : version_(std::move(version)),
      start_(mmap(nullptr, size, PROT_READ, MAP_PRIVATE, descriptor, 0)),
      size_(size) {
  if (start_ == MAP_FAILED) {
    throw std::system_error(errno, std::generic_category());
  }
  const std::scoped_lock lock(mappings_lock);
  next_ = first_mapping;
  first_mapping = this;
  // A later handler passes signals on to this one, which must not pass them back to it.
  if (!handler_installed || current_action().sa_handler == SIG_DFL) {
    struct sigaction action{};
    action.sa_sigaction = on_bus_error;
    action.sa_flags = SA_SIGINFO | SA_ONSTACK;
    handler_installed = sigaction(SIGBUS, &action, &earlier_action) == 0;
  }
}

Mapping::~Mapping() {
  {
    const std::scoped_lock lock(mappings_lock);
    Mapping** link = &first_mapping;
    while (*link != this) {
      link = &(*link)->next_;
    }
    *link = next_;
    // The library may be unloaded once nothing is mapped.
    if (first_mapping == nullptr && current_action().sa_sigaction == on_bus_error) {
      handler_installed = sigaction(SIGBUS, &earlier_action, nullptr) != 0;
    }
  }
  munmap(start_, size_);
}

std::string Mapping::key_of(std::string_view part) const {
  return version_.empty()
             ? ""
             : "tenon:" + version_ + " at " + std::to_string(part.data() - bytes().data()) +
                   " for " + std::to_string(part.size());
}

bool Mapping::replace_with_zeros(const void* address) {
  const std::scoped_lock lock(mappings_lock);
  for (Mapping* each = first_mapping; each != nullptr; each = each->next_) {
    if (reinterpret_cast<uintptr_t>(address) - reinterpret_cast<uintptr_t>(each->start_) <
        each->size_) {
      each->faulted_ = true;
      return mmap(each->start_, each->size_, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1,
                  0) != MAP_FAILED;
    }
  }
  return false;
}

void Mapping::on_bus_error(int number, siginfo_t* info, void* context) {
  const int saved = errno;
  if (info->si_code != BUS_ADRERR || !replace_with_zeros(info->si_addr)) {
    pass_on(number, info, context);
  }
  errno = saved;
}

}  // namespace tenon::models
