// The server's counts, and their text for Prometheus. They belong to the network thread.
#pragma once

#include <array>
#include <map>

#include "server/model_thread.hpp"

namespace tenon::host {

class Histogram {
 public:
  void observe(double seconds);
  void write(std::ostream& out, const std::string& name) const;

 private:
  static constexpr std::array kBounds{0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1,  0.25,
                                      0.5,   1.0,    2.5,   5.0,  10.0,  30.0, 60.0, 300.0};

  std::array<uint64_t, kBounds.size() + 1> counts_{};
  double sum_ = 0;
};

/// No label holds a client's text.
struct Metrics {
  std::string text(const ModelThread::Status& model, size_t connections, size_t requests) const;

  std::map<std::pair<std::string, int>, uint64_t> responses;  // by the route and the status
  std::map<std::string, uint64_t> answers;                    // by the reason for their end
  uint64_t prompt_tokens = 0;
  uint64_t cached_tokens = 0;
  uint64_t generated_tokens = 0;
  Histogram first_token;
  Histogram between_tokens;
  Histogram whole_request;
};

}  // namespace tenon::host
