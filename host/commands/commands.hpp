// The commands of the `tenon` program. Each throws what went wrong.
#pragma once

#include <map>
#include <optional>

#include "tenon/models.hpp"

namespace tenon::host {

/// What `tenon run` is told about its answers. The maps go by the names of a request's members.
struct AnswerOptions {
  std::map<std::string, double> reals;
  std::map<std::string, int64_t> counts;
  std::map<std::string, std::string> texts;
  std::optional<uint64_t> seed;
  std::vector<std::string> stops;
  std::vector<std::string> biases;     // each ID=BIAS
  std::vector<std::string> arguments;  // each NAME=VALUE
  std::string schema;                  // JSON, or a file
  std::string grammar;                 // a file
  bool special_tokens = false;
};

/// What `tenon serve` is told. A count of 0 depends on the device.
struct ServerOptions {
  std::string host = "127.0.0.1";
  int port = 8080;
  std::string name;
  std::string api_key;
  bool no_api_key = false;
  std::vector<std::string> allowed_origins;
  std::vector<std::string> allowed_hosts;
  int64_t sequences = 0;
  int64_t cache_tokens = 0;
  int64_t requests = 1024;
  int64_t connections = 2048;
  int64_t timeout = 60;  // in seconds
  std::string pooling;
};

/// Everything that the command line can say. Each command reads its own part.
struct Options {
  std::string device;
  bool strict = false;
  int threads = 0;
  std::string strategy;
  std::string trace;
  bool json = false;
  bool dot = false;
  bool verbose = false;
  std::string cache;

  std::string model;
  int64_t context_length = 0;
  std::string cache_type;
  std::string precision;

  std::optional<std::string> text;
  std::string chat;           // the file of a conversation
  std::string chat_template;  // a file, in place of the model's template
  std::string system;
  std::string prompt_file;
  bool raw = false;
  AnswerOptions answer;
  ServerOptions server;

  std::vector<std::string> inputs;  // each NAME=FILE
  std::vector<int64_t> tokens;
  std::string output;
  bool step = false;
  int64_t length = 1;

  int64_t prefill = 512;
  int64_t decode = 128;
  int64_t depth = 0;
  int64_t sequences = 1;
  int repeats = 5;
  std::vector<int64_t> sizes;
  std::string type = "f32";
  std::string weights;
  bool pure = false;
  std::string importance;
};

/// With the command line's settings, and a log that goes to standard error.
Runtime open_runtime(const Options& options);
TenonPrecision precision_of(const Options& options);
/// With the command line's chat template, if it names one.
Tokenizer open_tokenizer(const Options& options, const std::string& path);
/// With room for `tokens` tokens, if the model allows so many and the command line sets no length.
SessionOptions session_options(const Model& model, const Options& options, int64_t tokens);
Session open_session(const Context& context, const Model& model, const Options& options,
                     int64_t tokens);

void list_devices(const Options& options);
void download(const Options& options);
void run(const Options& options);
void serve(const Options& options);
void tokenize(const Options& options);
void write_logits(const Options& options);
void execute_onnx(const Options& options);
void explain(const Options& options);
void quantize_model(const Options& options);
void tune(const Options& options);
void list_cache(const Options& options);
void clear_cache(const Options& options);
void export_cache(const Options& options);
void bench_model(const Options& options);
void bench_matmul(const Options& options);
void bench_onnx(const Options& options);
void bench_block(const Options& options);

}  // namespace tenon::host
