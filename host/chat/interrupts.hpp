// Ctrl-C, as something to ask about.
#pragma once

#include <atomic>
#include <csignal>

namespace tenon::host {

/// While it lives, Ctrl-C is noted and does not end the program.
class Interrupts {
 public:
  Interrupts() {
    noted = false;
    struct sigaction noting{};
    noting.sa_handler = [](int) { noted = true; };
    noting.sa_flags = SA_RESTART;  // a write that waits for its reader must not fail
    sigaction(SIGINT, &noting, &earlier_);
  }
  Interrupts(const Interrupts&) = delete;
  Interrupts& operator=(const Interrupts&) = delete;
  ~Interrupts() { sigaction(SIGINT, &earlier_, nullptr); }

  static bool came() { return noted; }
  /// The same, but each Ctrl-C is reported once.
  static bool take() { return noted.exchange(false); }

 private:
  static inline std::atomic<bool> noted = false;
  struct sigaction earlier_{};
};

}  // namespace tenon::host
