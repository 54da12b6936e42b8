#include "hub/client.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <fstream>
#include <nlohmann/json.hpp>
#include <sstream>
#include <thread>
#include <utility>

#include "console.hpp"
#include "descriptor.hpp"
#include "environment.hpp"

namespace tenon::host {
namespace {

using Kind = NetworkError::Kind;

constexpr std::array<long, 6> kBusyStatuses{408, 429, 500, 502, 503, 504};
constexpr long kPartialContent = 206;
constexpr size_t kLongestListing = 1 << 26;

/// The waits between attempts that bring nothing.
class Backoff {
 public:
  /// Waits, or throws if another attempt would not help.
  void wait_after(const NetworkError& error) {
    constexpr int kRetries = 5;
    constexpr int64_t kLongestBackoff = 8;
    constexpr int64_t kLongestWait = 3600;
    if (error.kind == Kind::Final || retries_ == kRetries) {
      throw error;
    }
    if (error.wait_seconds > kLongestWait) {
      throw NetworkError(Kind::Final, error.what() + (", and asks to wait " +
                                                      std::to_string(*error.wait_seconds) + " s"));
    }
    // The server's seconds are rounded, so one more is waited.
    const int64_t seconds = error.wait_seconds ? *error.wait_seconds + 1
                            : error.kind == Kind::Broken
                                ? 1
                                : std::min(int64_t{1} << retries_, kLongestBackoff);
    notice(error.what() + ("; trying again in " + std::to_string(seconds) + " s"));
    std::this_thread::sleep_for(std::chrono::seconds(seconds));
    ++retries_;
  }

 private:
  int retries_ = 0;
};

long timeout(const char* name) {
  return std::clamp(std::strtol(variable({name}, "10").c_str(), nullptr, 10), 1L, 3600L);
}

/// A token is one word of ASCII. What editors and shells add is dropped: spaces, line ends, quotes,
/// a byte order mark and the zeros of UTF-16. The error does not quote it, as it is a secret.
std::string clean_token(std::string token, const std::string& source) {
  const auto is_padding = [](unsigned char each) {
    return std::isgraph(each) == 0 || each == '"' || each == '\'';
  };
  std::erase(token, '\0');
  token.erase(token.begin(), std::ranges::find_if_not(token, is_padding));
  token.erase(std::find_if_not(token.rbegin(), token.rend(), is_padding).base(), token.end());
  if (std::ranges::any_of(token, is_padding)) {
    throw NetworkError(Kind::Final, source + " must hold the token and nothing else");
  }
  return token;
}

/// The body is not the file, or not the part of it that was asked for.
struct WrongBody : std::exception {};

/// Appends the bodies of successive attempts to a partial file.
class Receiver {
 public:
  Receiver(const RemoteFile& file, const std::filesystem::path& partial)
      : size_(file.size),
        path_(partial),
        progress_("downloading " + file.name, size_.value_or(0),
                  !switched_on("HF_HUB_DISABLE_PROGRESS_BARS")),
        output_(partial, O_WRONLY | O_CREAT) {
    if (!output_) {
      fail_to_write(path_);
    }
    done_ = lseek(output_.number(), 0, SEEK_END);
    // Without a size, nothing says that an earlier part is not already too long.
    if (!size_ || done_ > *size_) {
      restart();
    }
  }

  uint64_t done() const { return done_; }

  void begin(const HttpResponse& response) {
    if (response.status == kPartialContent) {
      if (response.number("content-range", "bytes").value_or(done_) !=
          static_cast<int64_t>(done_)) {
        restart();
        throw WrongBody();
      }
      return;
    }
    if (const auto length = response.number("content-length");
        length && size_ && std::cmp_not_equal(*length, *size_)) {
      throw WrongBody();
    }
    restart();
  }

  void append(std::string_view piece) {
    if (size_ && done_ + piece.size() > *size_) {
      restart();
      throw WrongBody();
    }
    if (!output_.write(piece)) {
      fail_to_write(path_);
    }
    progress_.update(done_ += piece.size());
  }

  void finish() const {
    if (fsync(output_.number()) != 0) {
      fail_to_write(path_);
    }
  }

 private:
  void restart() {
    if (ftruncate(output_.number(), 0) != 0 || lseek(output_.number(), 0, SEEK_SET) != 0) {
      fail_to_write(path_);
    }
    done_ = 0;
  }

  std::optional<uint64_t> size_;
  std::filesystem::path path_;
  Progress progress_;
  Descriptor output_;
  uint64_t done_ = 0;
};

}  // namespace

HubClient::HubClient(HubName name) : name_(std::move(name)) {
  if (switched_on("HF_HUB_DISABLE_IMPLICIT_TOKEN")) {
    return;
  }
  for (const char* source : {"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"}) {
    token_source_ = source;
    if (token_ = clean_token(variable({source}), source); !token_.empty()) {
      return;
    }
  }
  token_source_ = hub_token_file();
  token_ = clean_token((std::ostringstream() << std::ifstream(token_source_).rdbuf()).str(),
                       token_source_);
}

std::string HubClient::cure_for(const HttpResponse& response) const {
  const std::string code = response.header("x-error-code");
  const std::string page = endpoint_ + "/" + name_.repository;
  if (!response.from_origin) {
    return ": that came from the storage to which it redirects";
  }
  if (code == "RevisionNotFound") {
    return ": there is no revision " + name_.revision;
  }
  if (response.status == 404) {
    return token_.empty()
               ? ": check the name"
               : ": check the name, and that the token in " + token_source_ + " may read it";
  }
  if (response.status != 401 && response.status != 403) {
    return "";
  }
  if (token_source_.empty()) {
    return ": check the name, and unset HF_HUB_DISABLE_IMPLICIT_TOKEN if the model needs a token";
  }
  if (token_.empty()) {
    return code == "GatedRepo"
               ? ": the model is gated: ask for access at " + page + ", and set HF_TOKEN"
               : ": check the name, and set HF_TOKEN if the model is gated or private";
  }
  if (response.status == 401) {
    return ": check the name, and whether the token in " + token_source_ +
           " is wrong or has expired";
  }
  return (code == "GatedRepo" ? ": the model is gated, and the token in " : ": the token in ") +
         token_source_ +
         " has no access to it: check the token's permissions, or ask for access at " + page;
}

HttpResponse HubClient::send(HttpRequest request, const std::string& what) const {
  request.token = token_;
  HttpResponse response = fetch(request);
  const bool linked =
      !request.body && response.status / 100 == 3 && response.headers.contains("x-linked-etag");
  if (response.status / 100 == 2 || linked) {
    return response;
  }
  const std::string message = response.header("x-error-message");
  const std::string cause = "the hub answered " + std::to_string(response.status) + " for " + what +
                            (message.empty() ? "" : " (" + message + ")") + cure_for(response);
  if (std::ranges::count(kBusyStatuses, response.status) > 0) {
    throw NetworkError(Kind::Busy, cause, response.wait_seconds());
  }
  throw NetworkError(Kind::Final, cause);
}

Listing HubClient::list(const std::function<bool()>& is_needed) const {
  const std::string url = endpoint_ + "/api/models/" + name_.repository + "/revision/" +
                          percent_encoded(name_.revision, false);
  const auto ask = [&] {
    std::string body;
    const auto append = [&](const HttpResponse&, std::string_view piece) {
      if (body.append(piece).size() > kLongestListing) {
        throw NetworkError(Kind::Final, "the hub's list of files is too long");
      }
    };
    send({.url = url, .timeout_seconds = timeout("HF_HUB_ETAG_TIMEOUT"), .body = append},
         "the list of files");
    try {
      const nlohmann::json answer = nlohmann::json::parse(body);
      Listing listing{answer.at("sha").get<std::string>(), {}};
      for (const nlohmann::json& sibling : answer.at("siblings")) {
        listing.files.insert(sibling.at("rfilename").get<std::string>());
      }
      checked_name(listing.commit, "commit");
      return listing;
    } catch (const nlohmann::json::exception&) {
      throw NetworkError(Kind::Broken, "the hub's answer is no list of files");
    }
  };
  bool reached = false;
  for (Backoff backoff;;) {
    try {
      return ask();
    } catch (const NetworkError& error) {
      // A machine without a network is told so at once.
      reached = reached || error.kind != Kind::Unreachable;
      if (!reached || !is_needed()) {
        throw;
      }
      backoff.wait_after(error);
    }
  }
}

RemoteFile HubClient::describe(const std::string& commit, const std::string& name) const {
  const std::string url = endpoint_ + "/" + name_.repository + "/resolve/" +
                          percent_encoded(commit, false) + "/" + percent_encoded(name, true);
  for (Backoff backoff;;) {
    try {
      const HttpResponse head =
          send({.url = url, .timeout_seconds = timeout("HF_HUB_ETAG_TIMEOUT")}, name);
      std::string etag =
          head.header(head.headers.contains("x-linked-etag") ? "x-linked-etag" : "etag");
      etag.erase(0, etag.starts_with("W/") ? 2 : 0);
      std::erase(etag, '"');
      if (etag.empty()) {
        throw NetworkError(Kind::Broken, "the hub's answer for " + name + " has no ETag");
      }
      return {
          name, url, checked_name(etag, "ETag"),
          head.number(head.headers.contains("x-linked-size") ? "x-linked-size" : "content-length")};
    } catch (const NetworkError& error) {
      backoff.wait_after(error);
    }
  }
}

bool HubClient::download(const RemoteFile& file, const std::filesystem::path& partial) const {
  Receiver receiver(file, partial);
  Backoff backoff;
  // A server that cannot resume starts anew each time, so only bytes past these are progress.
  uint64_t furthest = receiver.done();
  for (bool ended = false; file.size ? receiver.done() != *file.size : !ended;) {
    bool begun = false;
    const auto append = [&](const HttpResponse& response, std::string_view piece) {
      if (!std::exchange(begun, true)) {
        receiver.begin(response);
      }
      receiver.append(piece);
    };
    try {
      send({file.url, "", timeout("HF_HUB_DOWNLOAD_TIMEOUT"), receiver.done(), append}, file.name);
      ended = true;
      if (receiver.done() < file.size) {
        throw NetworkError(Kind::Broken, "the answer ended early");
      }
    } catch (const WrongBody&) {
      return false;
    } catch (const NetworkError& error) {
      if (receiver.done() > furthest) {
        furthest = receiver.done();
        backoff = {};
      } else if (error.kind == Kind::Broken) {
        backoff.wait_after({error.kind, "the download of " + file.name + " broke off at byte " +
                                            std::to_string(receiver.done()) + " (" + error.what() +
                                            ")"});
      } else {
        backoff.wait_after(error);
      }
    }
  }
  receiver.finish();
  return true;
}

}  // namespace tenon::host
