#include "http/http_server.hpp"

#include <sys/resource.h>

#include <boost/asio/post.hpp>
#include <boost/asio/signal_set.hpp>
#include <boost/asio/steady_timer.hpp>

#include "http/connection.hpp"

namespace tenon::host {
namespace {

/// One timer serves all deadlines: to set one for each write would cost more than the write.
constexpr std::chrono::milliseconds kCheckPeriod{100};
/// So many connections past the limit are told why they are refused. Any more are only closed.
constexpr size_t kRefusedAtOnce = 64;
/// For the model's files, the caches and the drivers.
constexpr size_t kOtherDescriptors = 256;

/// Returns how many of the wanted connections the process can have descriptors for.
size_t make_room_for(size_t connections) {
  constexpr size_t kSpare = kRefusedAtOnce + kOtherDescriptors;
  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = std::clamp<rlim_t>(connections + kSpare, files.rlim_cur, files.rlim_max);
  setrlimit(RLIMIT_NOFILE, &files);
  const size_t room = files.rlim_cur > 2 * kSpare ? files.rlim_cur - kSpare : files.rlim_cur / 2;
  return std::min(connections, room);
}

asio::ip::address address_of(std::string host) {
  if (host.starts_with('[') && host.ends_with(']')) {
    host = host.substr(1, host.size() - 2);
  }
  SocketError error;
  auto address = asio::ip::make_address(host == "localhost" ? "127.0.0.1" : host, error);
  if (error) {
    throw std::runtime_error("--host: \"" + host + "\" is neither an IP address nor localhost");
  }
  return address;
}

}  // namespace

bool is_loopback(const std::string& host) { return address_of(host).is_loopback(); }

class HttpServer::Listener {
 public:
  Listener(const asio::ip::tcp::endpoint& endpoint, const HttpLimits& limits) : pool(limits) {
    pool.limits.connections = make_room_for(limits.connections);
    address = endpoint;
    attempt([&] {
      acceptor_.open(endpoint.protocol());
      acceptor_.set_option(asio::socket_base::reuse_address(true));
      acceptor_.bind(endpoint);
      address = acceptor_.local_endpoint();
    });
  }

  std::string authority() const {
    const std::string host = address.address().to_string();
    return (address.address().is_v6() ? '[' + host + ']' : host) + ':' +
           std::to_string(address.port());
  }

  void listen() {
    attempt([&] { acceptor_.listen(); });
    signals_.add(SIGTERM);
    signals_.add(SIGINT);
  }

  void run() {
    signals_.async_wait([this](SocketError, int) {
      signals_.clear();  // so a second signal ends the process
      pool.stopping = true;
      acceptor_.close();
      pool.handler->note_signal();
    });
    check_deadlines();
    loop.run();
  }

  asio::io_context loop{1};
  ConnectionPool pool;
  asio::ip::tcp::endpoint address;

 private:
  template <class Step>
  void attempt(Step step) {
    try {
      step();
    } catch (const boost::system::system_error& failure) {
      throw std::runtime_error("cannot listen on " + authority() + ": " + failure.code().message());
    }
  }

  /// After an error, such as a lack of descriptors, the next check of the deadlines starts anew.
  void accept() {
    accepting_ = true;
    acceptor_.async_accept([this](SocketError error, Socket socket) {
      accepting_ = false;
      if (!error && !pool.stopping) {
        take(std::move(socket));
        accept();
      }
    });
  }

  /// Returns false if all connections are trusted.
  bool close_oldest_untrusted() {
    const auto oldest = std::ranges::min_element(pool.open, {}, [](const auto& each) {
      return std::pair(each->is_trusted, each->opened());
    });
    if (oldest == pool.open.end() || (*oldest)->is_trusted) {
      return false;
    }
    (*oldest)->give_way();
    return true;
  }

  void take(Socket socket) {
    const size_t limit = pool.limits.connections;
    for (bool may_close = pool.limits.prefers_trusted; may_close && pool.open.size() >= limit;) {
      may_close = close_oldest_untrusted();
    }
    if (pool.open.size() >= limit + kRefusedAtOnce) {
      return;
    }
    const auto connection = std::make_shared<Connection>(std::move(socket), pool);
    pool.open.insert(connection);
    if (pool.open.size() > limit) {
      connection->refuse(503, "the server is at its limit of " + std::to_string(limit) +
                                  " connections: try again later");
    } else {
      connection->read_request();
    }
  }

  void check_deadlines() {
    const Connection::Clock::time_point now = Connection::Clock::now();
    for (auto next = pool.open.begin(); next != pool.open.end();) {
      (*next++)->check(now);  // which may take it out of the pool
    }
    if (pool.stopping && pool.open.empty()) {
      loop.stop();
      return;
    }
    if (!accepting_ && !pool.stopping) {
      accept();
    }
    timer_.expires_after(kCheckPeriod);
    timer_.async_wait([this](SocketError) { check_deadlines(); });
  }

  asio::basic_socket_acceptor<asio::ip::tcp, asio::io_context::executor_type> acceptor_{loop};
  asio::signal_set signals_{loop};
  asio::steady_timer timer_{loop};
  bool accepting_ = false;
};

HttpServer::HttpServer(const std::string& host, int port, const HttpLimits& limits)
    : listener_(std::make_unique<Listener>(
          asio::ip::tcp::endpoint(address_of(host), static_cast<uint16_t>(port)), limits)) {}

HttpServer::~HttpServer() = default;

std::string HttpServer::url() const { return "http://" + listener_->authority(); }

size_t HttpServer::connections() const { return listener_->pool.open.size(); }

void HttpServer::listen() { listener_->listen(); }

void HttpServer::run(HttpHandler& handler) {
  listener_->pool.handler = &handler;
  listener_->run();
}

void HttpServer::post(std::function<void()> task) { asio::post(listener_->loop, std::move(task)); }

}  // namespace tenon::host
