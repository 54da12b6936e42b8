// tenon serve: its routes, and its life from binding the port to the last answer.
#include <ctime>
#include <filesystem>

#include "commands/devices.hpp"
#include "commands/exec.hpp"
#include "console.hpp"
#include "server/guard.hpp"
#include "server/jobs.hpp"

namespace tenon::host {
namespace {

constexpr std::string_view kPageHtml =
#include "page.html.inc"
    ;
constexpr std::string_view kPageStyle =
#include "page.css.inc"
    ;
constexpr std::string_view kPageScript =
#include "page.js.inc"
    ;
constexpr const char* kPagePolicy =
    "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'";
constexpr std::string_view kOneModel = "/v1/models/";

/// It does not tell clients where the file is.
std::string default_name(const std::string& model) {
  if (model.starts_with("hf:")) {
    return model.substr(model.find(':') + 1);
  }
  std::filesystem::path path = std::filesystem::absolute(model).lexically_normal();
  path = path.has_filename() ? path : path.parent_path();
  return std::filesystem::is_directory(path) ? path.filename() : path.stem();
}

std::string percent_decoded(std::string text) {
  for (size_t at = 0; (at = text.find('%', at)) != text.npos; ++at) {
    const std::string digits = text.substr(at + 1, 2);
    if (digits.size() == 2 && digits.find_first_not_of("0123456789abcdefABCDEF") == digits.npos) {
      text.replace(at, 3, 1, static_cast<char>(std::stoi(digits, nullptr, 16)));
    }
  }
  return text;
}

class Server final : public HttpHandler {
 public:
  Server(HttpServer& http, Guard guard, const Runtime& runtime, const ServedModel& model,
         const Options& options)
      : http_(http),
        guard_(std::move(guard)),
        runtime_(runtime),
        model_(model),
        verbose_(options.verbose),
        jobs_(http, runtime, model, metrics_, options.server.requests) {
    add_page("/", "text/html; charset=utf-8", kPageHtml);
    add_page("/page.css", "text/css; charset=utf-8", kPageStyle);
    add_page("/page.js", "text/javascript; charset=utf-8", kPageScript);
    add_endpoint("/v1/chat/completions", plan_chat);
    add_endpoint("/v1/completions", plan_completion);
    add_endpoint("/v1/responses", plan_response);
    add_endpoint("/v1/embeddings", plan_embeddings);
    routes_["/health"] = {"GET", false, std::bind_front(&Server::show_health, this)};
    routes_["/metrics"] = {"GET", true, std::bind_front(&Server::show_metrics, this)};
    routes_["/v1/models"] = {"GET", true, std::bind_front(&Server::show_models, this)};
    routes_[std::string(kOneModel)] = routes_["/v1/models"];
    routes_["/devices"] = {"GET", true, std::bind_front(&Server::show_devices, this)};
    routes_["/device"] = {"POST", true, std::bind_front(&Server::move_model, this)};
  }

  std::string device() { return jobs_.model_thread().status().device; }

  bool admit(Exchange& exchange) override try {
    const HttpRequest& request = exchange.request;
    guard_.check_site(exchange);
    const auto found = routes_.find(route_of(request.path));
    if (found == routes_.end()) {
      throw ApiError(404, "there is no endpoint " + shortened(request.path), "not_found");
    }
    const Route& route = found->second;
    if (request.method == "OPTIONS") {
      answer_preflight(exchange, route);
      return false;
    }
    if (route.needs_key) {
      guard_.check_key(request);
      exchange.is_trusted = true;
    }
    if ((request.method == "HEAD" ? "GET" : request.method) != route.method) {
      exchange.response_headers.emplace_back("Allow", route.method);
      throw ApiError(405, found->first + " takes " + route.method + " requests");
    }
    // Some of these routes need no key, and a body takes memory that all clients share.
    if (route.method == "GET" && request.has_body) {
      throw ApiError(400, "a " + request.method + " request must have no body");
    }
    return true;
  } catch (...) {
    respond_with(exchange, current_api_error());
    return false;
  }

  void handle(std::shared_ptr<Exchange> exchange) override try {
    routes_.at(route_of(exchange->request.path)).action(exchange);
  } catch (...) {
    respond_with(*exchange, current_api_error());
  }

  void refuse(Exchange& exchange, int status, const std::string& cause) override {
    respond_with(exchange, {status, cause, status == 503 ? "overloaded" : ""});
  }

  /// Only the names of routes are kept: any other part of a request may hold a prompt.
  void note_response(const HttpRequest& request, int status) override {
    std::string route = route_of(request.path);
    route = routes_.contains(route) ? route : "other";
    ++metrics_.responses[{route, status}];
    if (verbose_) {
      notice(route + ' ' + std::to_string(status));
    }
  }

  void note_signal() override {
    notice("stopping after the open requests, of which there are " + std::to_string(jobs_.size()) +
           ". Another signal stops at once");
  }

 private:
  using ExchangePointer = std::shared_ptr<Exchange>;
  struct Route {
    std::string method;
    bool needs_key;
    std::function<void(const ExchangePointer&)> action;
  };

  static std::string route_of(const std::string& path) {
    return path.starts_with(kOneModel) ? std::string(kOneModel) : path;
  }

  void add_page(const std::string& path, std::string_view type, std::string_view text) {
    const auto show = [=](const ExchangePointer& exchange) {
      exchange->response_headers.emplace_back("Content-Security-Policy", kPagePolicy);
      exchange->respond(200, type, std::string(text));
    };
    routes_[path] = {"GET", false, show};
  }

  void add_endpoint(const std::string& path, Endpoint endpoint) {
    const auto start = [this, endpoint](const ExchangePointer& exchange) {
      jobs_.start(exchange, endpoint);
    };
    routes_[path] = {"POST", true, start};
  }

  /// Only a site that the user allows gets here, and has the header that a browser looks for.
  static void answer_preflight(Exchange& exchange, const Route& route) {
    exchange.response_headers.insert(exchange.response_headers.end(),
                                     {{"Access-Control-Allow-Methods", route.method},
                                      {"Access-Control-Allow-Headers",
                                       exchange.request.header("access-control-request-headers")},
                                      {"Access-Control-Max-Age", "600"}});
    exchange.respond(200, "text/plain", "");
  }

  void show_health(const ExchangePointer& exchange) {
    const ModelThread::Status now = jobs_.model_thread().status();
    JsonText health = now.failure ? now.failure->json() : JsonText::object();
    health.set("status", now.failure ? "failed" : now.moving_to.empty() ? "ok" : "moving");
    exchange->respond(now.failure ? 503 : 200, kJsonType, health.set("device", now.device).text());
  }

  void show_metrics(const ExchangePointer& exchange) {
    exchange->respond(
        200, "text/plain; version=0.0.4; charset=utf-8",
        metrics_.text(jobs_.model_thread().status(), http_.connections(), jobs_.size()));
  }

  void show_models(const ExchangePointer& exchange) {
    const std::string& path = exchange->request.path;
    const std::string name = percent_decoded(path.substr(std::min(path.size(), kOneModel.size())));
    if (!name.empty() && name != model_.name) {
      throw ApiError(404, "there is no model " + shortened(name) + "; there is " + model_.name,
                     "model_not_found");
    }
    const char* task = !model_.generates             ? "embeddings"
                       : model_.tokenizer.has_chat() ? "chat"
                                                     : "completions";
    const JsonText model = JsonText::object({{"id", model_.name},
                                             {"object", "model"},
                                             {"created", started_},
                                             {"owned_by", "tenon"},
                                             {"max_model_len", model_.context_length},
                                             {"task", task}});
    const JsonText list =
        JsonText::object({{"object", "list"}, {"data", JsonText::list().push(model)}});
    exchange->respond(200, kJsonType, (name.empty() ? list : model).text());
  }

  /// To list the devices starts their drivers, which can take seconds, and so a thread of its own
  /// does it once. `use` then runs on the network thread.
  void with_devices(const ExchangePointer& exchange, std::function<void()> use) {
    awaiting_devices_.emplace_back([exchange, use = std::move(use)] {
      try {
        use();
      } catch (...) {
        respond_with(*exchange, current_api_error());
      }
    });
    if (devices_) {
      take_devices(*devices_);
    } else if (!lister_.joinable()) {
      lister_ = std::jthread(
          [this] { http_.post([this, listed = runtime_.devices()] { take_devices(listed); }); });
    }
  }

  void take_devices(std::vector<TenonDeviceEntry> listed) {
    devices_ = std::move(listed);
    for (const std::function<void()>& use : std::exchange(awaiting_devices_, {})) {
      use();
    }
  }

  void respond_with_devices(Exchange& exchange) {
    const ModelThread::Status now = jobs_.model_thread().status();
    JsonText list = JsonText::list();
    for (const TenonDeviceEntry& device : *devices_) {
      list.push(JsonText::object({{"id", device.id},
                                  {"name", device.info->name},
                                  {"class", class_name(*device.info)},
                                  {"driver", device.info->driver},
                                  {"memory_bytes", device.info->memory_bytes}}));
    }
    const JsonText target = now.moving_to.empty() ? JsonText() : JsonText(now.moving_to);
    const JsonText all =
        JsonText::object({{"devices", list}, {"current", now.device}, {"moving_to", target}});
    exchange.respond(200, kJsonType, all.text());
  }

  void show_devices(const ExchangePointer& exchange) {
    with_devices(exchange, [this, exchange] { respond_with_devices(*exchange); });
  }

  void move_model(const ExchangePointer& exchange) {
    constexpr size_t kMostBytes = 1024;  // the network thread reads this body itself
    if (exchange->request.body.text.size() > kMostBytes) {
      throw ApiError(413, "the body is past the limit of " + std::to_string(kMostBytes) + " bytes");
    }
    const Json body = parse_bounded(exchange->request.body.text, "the body");
    with_devices(exchange, [this, exchange, id = Members(body).required_text("device")] {
      if (std::ranges::count(*devices_, id, &TenonDeviceEntry::id) == 0) {
        throw ApiError(400, "there is no device " + shortened(id) + ": /devices lists their ids",
                       "", "device");
      }
      jobs_.model_thread().move(id, [this](const std::optional<ApiError>& refusal) {
        http_.post([this, refusal] { answer_move(refusal); });
      });
      movers_.push_back(exchange);
    });
  }

  void answer_move(const std::optional<ApiError>& refusal) {
    const ExchangePointer exchange = std::move(movers_.front());
    movers_.pop_front();
    if (refusal) {
      respond_with(*exchange, *refusal);
    } else {
      respond_with_devices(*exchange);
    }
  }

  HttpServer& http_;
  const Guard guard_;
  const Runtime runtime_;
  const ServedModel& model_;
  const bool verbose_;
  const int64_t started_ = std::time(nullptr);
  std::map<std::string, Route> routes_;
  Metrics metrics_;
  std::optional<std::vector<TenonDeviceEntry>> devices_;
  std::vector<std::function<void()>> awaiting_devices_;
  std::deque<ExchangePointer> movers_;  // they get their answers in this order
  Jobs jobs_;
  std::jthread lister_;
};

}  // namespace

void serve(const Options& options) {
  const ServerOptions& chosen = options.server;
  Guard guard(chosen, is_loopback(chosen.host));
  HttpServer http(chosen.host, chosen.port,
                  {.connections = static_cast<size_t>(chosen.connections),
                   .patience = std::chrono::seconds(chosen.timeout),
                   .prefers_trusted = guard.has_key()});
  const Runtime runtime = open_runtime(options);
  ServedModel model =
      names_onnx(options) ? served_encoder(options) : served_language_model(options);
  model.name = chosen.name.empty() ? default_name(options.model) : chosen.name;
  Server server(http, std::move(guard), runtime, model, options);
  http.listen();
  notice("serving " + model.name + " on " + server.device() + ", with a context of " +
         std::to_string(model.context_length) + " tokens");
  std::cout << http.url() << std::endl;
  http.run(server);
}

}  // namespace tenon::host
