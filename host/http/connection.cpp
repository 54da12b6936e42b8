#include "http/connection.hpp"

#include <boost/asio/post.hpp>
#include <boost/beast/http/read.hpp>
#include <charconv>

#include "environment.hpp"

namespace tenon::host {
namespace {

constexpr size_t kReadBytes = 16 << 10;
/// To close a socket with unread bytes resets it, and the client may then lose the response.
constexpr std::chrono::seconds kLingering{2};
/// Each connection may keep so much output, so that slow readers cannot hold up short responses.
constexpr size_t kOwnOutputBytes = 64 << 10;
constexpr unsigned kHttp11 = 11;

}  // namespace

/// The input's limit also bounds the lines between the chunks of a body.
Connection::Connection(Socket socket, ConnectionPool& pool)
    : socket_(std::move(socket)),
      pool_(pool),
      input_(2 * pool.limits.header_bytes),
      output_memory_(pool.unsent_bytes) {
  SocketError ignored;
  socket_.set_option(asio::ip::tcp::no_delay(true), ignored);
  socket_.non_blocking(true, ignored);
  input_.reserve(kReadBytes);
}

void Connection::read_request() {
  state_ = State::Reading;
  deadline_ = Clock::now() + pool_.limits.patience;
  ++request_number_;
  request = {};
  response_headers.clear();
  admitted_ = false;
  keeps_alive_ = false;
  parser_.emplace();
  parser_->header_limit(pool_.limits.header_bytes);
  parser_->body_limit(pool_.limits.body_bytes);
  read_more();
}

void Connection::read_more() {
  http::async_read_some(socket_, input_, *parser_,
                        [self = shared_from_this()](SocketError error, size_t bytes) {
                          self->take_bytes(error, bytes);
                        });
}

void Connection::take_bytes(SocketError error, size_t bytes) {
  if (state_ != State::Reading) {
    return;
  }
  if (error) {
    refuse_unreadable(error);
    return;
  }
  if (admitted_ && !request.body.memory.take(bytes)) {
    refuse(503, "the bodies of all waiting requests are past the limit of " +
                    std::to_string(pool_.body_bytes.limit()) + " bytes: try again later");
    return;
  }
  if (!admitted_ && parser_->is_header_done() && !admit()) {
    return;
  }
  if (!parser_->is_done()) {
    read_more();
    return;
  }
  state_ = State::Answering;
  deadline_ = Clock::time_point::max();
  keeps_alive_ = parser_->keep_alive();
  request.body.text = std::move(parser_->get().body());
  watch_for_leaving();
  pool_.handler->handle(shared_from_this());
}

void Connection::refuse_unreadable(SocketError error) {
  const HttpLimits& limits = pool_.limits;
  if (error == http::error::header_limit || error == http::error::buffer_overflow) {
    refuse(431,
           "the headers are past the limit of " + std::to_string(limits.header_bytes) + " bytes");
  } else if (error == http::error::body_limit) {
    refuse(413, "the body is past the limit of " + std::to_string(limits.body_bytes) + " bytes");
  } else if (error.category() == make_error_code(http::error::bad_method).category() &&
             error != http::error::end_of_stream) {
    refuse(400, "the request is not HTTP: " + error.message());
  } else {
    close();
  }
}

bool Connection::admit() {
  const auto& head = parser_->get();
  const std::string target(head.target());
  request.method = std::string(head.method_string());
  request.path = target.substr(0, target.find('?'));
  for (const auto& field : head) {
    std::string& value = request.headers[lower_case(std::string(field.name_string()))];
    value += (value.empty() ? "" : ", ") + std::string(field.value());
  }
  request.has_body = !parser_->is_done();
  chunked_ = head.version() >= kHttp11;
  if (request.headers.contains("transfer-encoding") && !parser_->chunked()) {
    refuse(400, "the only Transfer-Encoding that the server reads is chunked");
    return false;
  }
  // After a body that is not read, the start of the next request is unknown.
  keeps_alive_ = parser_->is_done() && parser_->keep_alive();
  if (!pool_.handler->admit(*this)) {
    return false;
  }
  admitted_ = true;
  deadline_ = Clock::now() + pool_.limits.patience;
  request.body.memory = Quota::Share(pool_.body_bytes);
  if (!parser_->is_done() && chunked_ && lower_case(request.header("expect")) == "100-continue") {
    unsent_ += "HTTP/1.1 100 Continue\r\n\r\n";
    write();
  }
  return true;
}

/// What comes meanwhile is the next request, and stays in `input_`.
void Connection::watch_for_leaving() {
  const auto on_readable = [self = shared_from_this(),
                            number = request_number_](SocketError error) {
    if (error || self->state_ != State::Answering || number != self->request_number_) {
      return;
    }
    boost::beast::flat_buffer& input = self->input_;
    if (input.size() + kReadBytes > input.max_size()) {
      self->keeps_alive_ = false;  // the client has to send that request again
      input.clear();
    }
    input.commit(self->socket_.read_some(input.prepare(kReadBytes), error));
    if (error && error != asio::error::would_block) {
      self->close();
      return;
    }
    self->watch_for_leaving();
  };
  socket_.async_wait(Socket::wait_read, on_readable);
}

void Connection::refuse(int status, const std::string& cause) {
  keeps_alive_ = false;
  pool_.handler->refuse(*this, status, cause);
}

void Connection::check(Clock::time_point now) {
  const bool reading = state_ == State::Reading;
  const bool begun = reading && parser_->got_some();
  if (reading && !begun && pool_.stopping) {
    close();
  } else if (begun && pool_.stopping) {
    refuse(503, "the server is stopping");
  } else if (begun && now > deadline_) {
    refuse(408, "the request did not arrive within " +
                    std::to_string(pool_.limits.patience.count()) + " seconds");
  } else if (now > deadline_) {
    close();
  }
}

void Connection::give_way() {
  if (state_ == State::Reading) {
    refuse(503, "the server is at its limit of " + std::to_string(pool_.limits.connections) +
                    " connections: try again later");
  }
  close();
}

void Connection::add_head(int status, std::string_view type, std::optional<size_t> length) {
  keeps_alive_ = keeps_alive_ && !pool_.stopping && (length || chunked_);
  const auto add = [&](std::string_view name, std::string_view value) {
    unsent_.append(name).append(": ").append(value).append("\r\n");
  };
  unsent_ += "HTTP/1.1 " + std::to_string(status) + ' ' +
             std::string(http::obsolete_reason(http::int_to_status(status))) + "\r\n";
  add("Content-Type", type);
  if (length) {
    add("Content-Length", std::to_string(*length));
  } else if (chunked_) {
    add("Transfer-Encoding", "chunked");
  }
  add("Connection", keeps_alive_ ? "keep-alive" : "close");
  add("Cache-Control", "no-store");
  add("X-Content-Type-Options", "nosniff");
  for (auto& [name, value] : response_headers) {
    std::erase_if(value, [](unsigned char each) { return each < ' ' || each > '~'; });
    add(name, value);
  }
  unsent_ += "\r\n";
  pool_.handler->note_response(request, status);
}

void Connection::add_chunk(std::string_view text) {
  if (!chunked_ || text.empty()) {
    unsent_ += text;
    return;
  }
  std::array<char, 2 * sizeof(size_t)> digits{};
  unsent_.append(digits.data(), std::to_chars(digits.begin(), digits.end(), text.size(), 16).ptr);
  unsent_.append("\r\n").append(text).append("\r\n");
}

bool Connection::reserve_output(size_t more) {
  const size_t bytes = writing_.size() + unsent_.size() + more;
  return output_memory_.resize(bytes - std::min(bytes, kOwnOutputBytes));
}

void Connection::respond(int status, std::string_view type, std::string body) {
  if (body.size() > kOwnOutputBytes && !reserve_output(body.size())) {
    refuse(503, "the responses that clients have yet to read are past the limit of " +
                    std::to_string(pool_.unsent_bytes.limit()) + " bytes: try again later");
    return;
  }
  add_head(status, type, body.size());
  if (request.method == "HEAD") {
    body.clear();
  }
  if (body.size() > kOwnOutputBytes) {
    write();  // the head goes first, so that the body need not be copied
  }
  unsent_ = unsent_.empty() ? std::move(body) : unsent_ + body;
  end_response();
}

void Connection::begin_stream(std::string_view type) { add_head(200, type, std::nullopt); }

void Connection::stream(std::string_view text) {
  if (unsent_.size() > pool_.limits.unsent_stream_bytes || !reserve_output(text.size())) {
    cut_off();
  }
  add_chunk(text);
  write();
}

void Connection::end_stream(std::string_view text) {
  if (!reserve_output(text.size())) {
    cut_off();
  }
  add_chunk(text);
  unsent_ += chunked_ ? "0\r\n\r\n" : "";
  end_response();
}

void Connection::cut_off() {
  asio::post(socket_.get_executor(), [self = shared_from_this()] { self->close(); });
}

void Connection::end_response() {
  on_leave = nullptr;
  request.body = {};
  if (state_ != State::Closed) {
    state_ = State::Answered;
    deadline_ = Clock::now() + pool_.limits.patience;
    write();
  }
}

void Connection::write() {
  if (!writing_.empty() || unsent_.empty() || state_ == State::Closed) {
    return;
  }
  std::swap(writing_, unsent_);
  written_ = 0;
  writing_deadline_ = Clock::now() + pool_.limits.patience +
                      std::chrono::seconds(writing_.size() / pool_.limits.least_bytes_per_second);
  write_rest();
}

void Connection::write_rest() {
  deadline_ = std::min(Clock::now() + pool_.limits.patience, writing_deadline_);
  socket_.async_write_some(asio::buffer(writing_) + written_,
                           [self = shared_from_this()](SocketError error, size_t bytes) {
                             self->after_writing(error, bytes);
                           });
}

void Connection::after_writing(SocketError error, size_t bytes) {
  if (error || state_ == State::Closed) {
    close();
    return;
  }
  written_ += bytes;
  if (written_ < writing_.size()) {
    write_rest();
    return;
  }
  writing_.clear();
  if (writing_.capacity() > kOwnOutputBytes) {
    writing_.shrink_to_fit();
  }
  reserve_output(0);
  if (!unsent_.empty()) {
    write();
  } else if (state_ == State::Answering) {
    deadline_ = Clock::time_point::max();
  } else if (state_ == State::Answered) {
    after_response();
  }
}

void Connection::after_response() {
  SocketError ignored;
  socket_.cancel(ignored);
  writing_.shrink_to_fit();
  unsent_.shrink_to_fit();
  if (keeps_alive_ && !pool_.stopping) {
    read_request();
    return;
  }
  state_ = State::Lingering;
  deadline_ = Clock::now() + kLingering;
  socket_.shutdown(Socket::shutdown_send, ignored);
  linger();
}

void Connection::linger() {
  socket_.async_wait(Socket::wait_read, [self = shared_from_this()](SocketError error) {
    std::array<char, 4 * kReadBytes> dropped;
    if (!error) {
      self->socket_.read_some(asio::buffer(dropped), error);
    }
    if (error && error != asio::error::would_block) {
      self->close();
    } else {
      self->linger();
    }
  });
}

void Connection::close() {
  const std::shared_ptr<Connection> self = shared_from_this();
  state_ = State::Closed;
  SocketError ignored;
  socket_.close(ignored);
  pool_.open.erase(self);
  if (on_leave) {
    std::exchange(on_leave, nullptr)();
  }
}

}  // namespace tenon::host
