#include "server/guard.hpp"

#include <arpa/inet.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "environment.hpp"
#include "server/api_error.hpp"

namespace tenon::host {
namespace {

/// Without the port, and without the brackets of an IPv6 address. Empty if it is malformed.
std::string host_in(const std::string& authority) {
  const bool bracketed = authority.starts_with('[');
  const size_t end = bracketed ? authority.find(']') : authority.find(':');
  const std::string port = end == authority.npos ? "" : authority.substr(end + (bracketed ? 1 : 0));
  if (!port.empty() && (port[0] != ':' || port.find_first_not_of("0123456789", 1) != port.npos)) {
    return "";
  }
  return lower_case(bracketed ? authority.substr(1, end - 1) : authority.substr(0, end));
}

bool is_address(const std::string& host, bool only_loopback) {
  constexpr uint32_t kLoopbackNetwork = 127;
  if (in_addr v4{}; inet_pton(AF_INET, host.c_str(), &v4) == 1) {
    return !only_loopback || ntohl(v4.s_addr) >> 24U == kLoopbackNetwork;
  }
  in6_addr v6{};
  return inet_pton(AF_INET6, host.c_str(), &v6) == 1 &&
         (!only_loopback || IN6_IS_ADDR_LOOPBACK(&v6));
}

/// Its time does not tell how much of a guess is right.
bool equals_secret(std::string_view guess, std::string_view secret) {
  volatile size_t difference = guess.size() ^ secret.size();
  for (size_t i = 0; i < guess.size(); ++i) {
    difference = difference | static_cast<unsigned char>(guess[i] ^ secret[i % secret.size()]);
  }
  return difference == 0;
}

}  // namespace

Guard::Guard(const ServerOptions& options, bool on_loopback)
    : key_(options.api_key.empty() && !options.no_api_key ? variable({"TENON_API_KEY"})
                                                          : options.api_key),
      on_loopback_(on_loopback) {
  if (std::ranges::any_of(key_, [](unsigned char each) { return each <= ' ' || each > '~'; })) {
    throw std::runtime_error("the API key must be ASCII, with no spaces or line breaks");
  }
  if (!on_loopback && key_.empty() && !options.no_api_key) {
    throw std::runtime_error("other machines can reach " + options.host +
                             ": set TENON_API_KEY, or pass --no-api-key to serve anyone");
  }
  if (std::array<char, 256> name{}; !on_loopback && gethostname(name.data(), 255) == 0) {
    hosts_.push_back(lower_case(name.data()));
  }
  for (const std::string& host : options.allowed_hosts) {
    hosts_.push_back(host_in(host));
    if (hosts_.back().empty()) {
      throw std::runtime_error("--allow-host: \"" + host + "\" is no name such as llm.example");
    }
  }
  for (std::string origin : options.allowed_origins) {
    origin.resize(origin.size() - (origin.ends_with('/') ? 1 : 0));
    const size_t scheme_end = origin.find("://");
    if (scheme_end == origin.npos || origin.find('/', scheme_end + 3) != origin.npos) {
      throw std::runtime_error("--allow-origin: \"" + origin +
                               "\" is no origin such as http://localhost:3000");
    }
    origins_.push_back(lower_case(origin));
  }
}

bool Guard::is_own_host(const std::string& authority) const {
  // On a network, clients use names that the server cannot know. The key keeps other sites out.
  if (!on_loopback_ && !key_.empty()) {
    return true;
  }
  const std::string host = host_in(authority);
  return std::ranges::count(hosts_, host) > 0 || is_address(host, on_loopback_);
}

void Guard::check_site(Exchange& exchange) const {
  const HttpRequest& request = exchange.request;
  const std::string authority = lower_case(request.header("host"));
  if (authority.empty()) {
    throw ApiError(400, "the request has no Host header");
  }
  if (!is_own_host(authority)) {
    throw ApiError(403,
                   "the Host \"" + shortened(authority) + "\" is not this server: see --allow-host",
                   "host_not_allowed");
  }
  const std::string origin = lower_case(request.header("origin"));
  if (std::ranges::count(origins_, origin) > 0) {
    exchange.response_headers.emplace_back("Access-Control-Allow-Origin", origin);
    return;
  }
  // A browser sends no Origin for an image or a script. A link to the page is harmless.
  const std::string site = request.header("sec-fetch-site");
  const bool foreign = request.headers.contains("origin")
                           ? origin != "http://" + authority && origin != "https://" + authority
                           : site.ends_with("-site") && request.path != "/";
  if (foreign) {
    throw ApiError(403, "the request comes from another site's page: see --allow-origin",
                   "origin_not_allowed");
  }
}

void Guard::check_key(const HttpRequest& request) const {
  constexpr std::string_view kScheme = "bearer ";
  const std::string given = request.header("authorization");
  if (!key_.empty() && !(lower_case(given).starts_with(kScheme) &&
                         equals_secret(given.substr(kScheme.size()), key_))) {
    throw ApiError(401,
                   given.empty() ? "the request has no API key: send Authorization: Bearer KEY"
                                 : "the API key is wrong",
                   "invalid_api_key");
  }
}

}  // namespace tenon::host
