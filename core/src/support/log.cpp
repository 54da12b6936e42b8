#include "support/log.hpp"

#include <spdlog/logger.h>
#include <spdlog/sinks/base_sink.h>

#include <algorithm>
#include <mutex>

namespace tenon::core {
namespace {

spdlog::level::level_enum to_spdlog(TenonLogLevel level) {
  return static_cast<spdlog::level::level_enum>(spdlog::level::debug +
                                                std::min<TenonLogLevel>(level, TENON_LOG_ERROR));
}

class CallbackSink : public spdlog::sinks::base_sink<std::mutex> {
 public:
  CallbackSink(Log::Callback callback, void* user) : callback_(callback), user_(user) {}

 protected:
  void sink_it_(const spdlog::details::log_msg& message) override {
    const std::string line(message.payload.data(), message.payload.size());
    callback_(user_, message.level - spdlog::level::debug, line.c_str());
  }
  void flush_() override {}

 private:
  Log::Callback callback_;
  void* user_;
};

}  // namespace

Log::Log(Callback callback, void* user, TenonLogLevel least) {
  if (callback != nullptr) {
    logger_ =
        std::make_shared<spdlog::logger>("tenon", std::make_shared<CallbackSink>(callback, user));
    logger_->set_level(to_spdlog(least));
    logger_->set_error_handler([](const std::string&) {});  // its own handler prints
  }
}

void Log::write(TenonLogLevel level, std::string_view message) const noexcept {
  if (logger_) {
    logger_->log(to_spdlog(level), spdlog::string_view_t(message.data(), message.size()));
  }
}

}  // namespace tenon::core
