// One client's connection: it reads requests, and writes their responses in turn.
#pragma once

#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/string_body.hpp>
#include <optional>
#include <set>

#include "http/http_server.hpp"

namespace tenon::host {

namespace asio = boost::asio;
namespace http = boost::beast::http;
using Socket = asio::basic_stream_socket<asio::ip::tcp, asio::io_context::executor_type>;
using SocketError = boost::system::error_code;

class Connection;

/// What the connections of a server share.
struct ConnectionPool {
  explicit ConnectionPool(const HttpLimits& chosen)
      : limits(chosen),
        body_bytes(chosen.all_bodies_bytes),
        unsent_bytes(chosen.all_unsent_bytes) {}

  HttpLimits limits;
  Quota body_bytes;
  Quota unsent_bytes;
  HttpHandler* handler = nullptr;
  std::set<std::shared_ptr<Connection>> open;
  bool stopping = false;
};

class Connection final : public Exchange, public std::enable_shared_from_this<Connection> {
 public:
  using Clock = std::chrono::steady_clock;

  Connection(Socket socket, ConnectionPool& pool);

  void read_request();
  /// Answers with an error, whatever the client has sent, and then closes.
  void refuse(int status, const std::string& cause);
  /// Ends the connection if it is past its deadline, or if it is idle and the server is stopping.
  void check(Clock::time_point now);
  /// Leaves the pool at once, to make room for another.
  void give_way();
  Clock::time_point opened() const { return opened_; }

  void respond(int status, std::string_view type, std::string body) override;
  void begin_stream(std::string_view type) override;
  void stream(std::string_view text) override;
  void end_stream(std::string_view text) override;

 private:
  enum class State { Reading, Answering, Answered, Lingering, Closed };

  void read_more();
  void take_bytes(SocketError error, size_t bytes);
  void refuse_unreadable(SocketError error);
  bool admit();
  void watch_for_leaving();

  void add_head(int status, std::string_view type, std::optional<size_t> length);
  void add_chunk(std::string_view text);
  /// Accounts for the output that waits, and so many bytes more. Returns whether there is room.
  bool reserve_output(size_t more);
  /// Closes after the caller has returned, since `on_leave` must not run within it.
  void cut_off();
  void end_response();
  void write();
  void write_rest();
  void after_writing(SocketError error, size_t bytes);
  void after_response();
  void linger();
  void close();

  Socket socket_;
  ConnectionPool& pool_;
  const Clock::time_point opened_ = Clock::now();
  State state_ = State::Reading;
  Clock::time_point deadline_ = Clock::time_point::max();
  uint64_t request_number_ = 0;

  boost::beast::flat_buffer input_;
  std::optional<http::request_parser<http::string_body>> parser_;
  bool admitted_ = false;
  bool keeps_alive_ = false;
  bool chunked_ = false;

  std::string writing_;  // the socket is at work on it, unless it is empty
  size_t written_ = 0;
  Clock::time_point writing_deadline_;  // for all of `writing_`
  std::string unsent_;
  Quota::Share output_memory_;
};

}  // namespace tenon::host
