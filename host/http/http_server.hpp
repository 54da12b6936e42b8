// An HTTP/1.1 server on Boost.Beast, which no file outside this folder includes.
//
// One thread, the network thread, runs all connections and calls the handler. Only
// HttpServer::post may be called from another.
#pragma once

#include <chrono>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "http/quota.hpp"

namespace tenon::host {

struct HttpLimits {
  size_t connections = 0;
  /// For a request's headers, for its body, and for a client to take more of a response.
  std::chrono::seconds patience{};
  /// At the limit of connections, a new one takes the place of the oldest that is not trusted.
  bool prefers_trusted = false;
  uint32_t header_bytes = 32 << 10;
  size_t body_bytes = 8 << 20;
  size_t all_bodies_bytes = 256 << 20;
  size_t unsent_stream_bytes = 16 << 20;
  size_t all_unsent_bytes = 256 << 20;
  /// Beyond its patience, the server waits no longer for a client that reads more slowly.
  size_t least_bytes_per_second = 256 << 10;
};

struct HttpBody {
  std::string text;
  Quota::Share memory;
};

struct HttpRequest {
  std::string method;
  std::string path;                            // without its query
  std::map<std::string, std::string> headers;  // by lower-case name; commas join repeated ones
  bool has_body = false;                       // known before the body is read
  HttpBody body;

  /// Empty if it is absent.
  std::string header(const std::string& name) const {
    const auto found = headers.find(name);
    return found == headers.end() ? "" : found->second;
  }
};

/// A request, and the means to answer it: `respond`, or else a stream. After the response's end the
/// object stands for the client's next request, so its holder must let go of it.
class Exchange {
 public:
  virtual ~Exchange() = default;

  /// If there is no room to keep a large body until it is sent, the client gets a 503 instead.
  virtual void respond(int status, std::string_view type, std::string body) = 0;
  virtual void begin_stream(std::string_view type) = 0;
  virtual void stream(std::string_view text) = 0;
  virtual void end_stream(std::string_view text) = 0;

  HttpRequest request;
  std::vector<std::pair<std::string, std::string>> response_headers;
  /// Called if the connection ends before the response does, but never from within a method above.
  std::function<void()> on_leave;
  /// The handler sets it once the client has shown who it is. It lasts as long as the connection.
  bool is_trusted = false;
};

class HttpHandler {
 public:
  virtual ~HttpHandler() = default;

  /// Sees a request before its body is read. It returns false if it has responded.
  virtual bool admit(Exchange& exchange) = 0;
  virtual void handle(std::shared_ptr<Exchange> exchange) = 0;
  /// Responds to a request that is malformed or past a limit. The request may be incomplete.
  virtual void refuse(Exchange& exchange, int status, const std::string& cause) = 0;
  virtual void note_response(const HttpRequest& request, int status) = 0;
  virtual void note_signal() = 0;
};

/// Throws unless the host is an IP address, or localhost.
bool is_loopback(const std::string& host);

class HttpServer {
 public:
  /// Binds the address, so that a port that is taken shows at once. Port 0 picks a free one.
  HttpServer(const std::string& host, int port, const HttpLimits& limits);
  ~HttpServer();

  std::string url() const;
  size_t connections() const;

  /// From now on, clients can connect, and the first SIGTERM or SIGINT does not end the process.
  void listen();
  /// Serves until that signal has come, and the responses that were under way have ended.
  void run(HttpHandler& handler);
  /// Runs the task on the network thread.
  void post(std::function<void()> task);

 private:
  class Listener;
  std::unique_ptr<Listener> listener_;
};

}  // namespace tenon::host
