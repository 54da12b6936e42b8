// The `tenon` program's command line. It exits with 0, 1 for a failure, or 2 for wrong usage.
#include <sys/resource.h>

#include <CLI/CLI.hpp>
#include <charconv>
#include <iostream>
#include <utility>

#include "chat/answer_options.hpp"
#include "commands/commands.hpp"
#include "commands/random_data.hpp"
#include "console.hpp"
#include "server/server_options.hpp"

namespace tenon::host {
namespace {

constexpr int64_t kLargest = 1 << 28;

/// Ids in decimal, as `tenon tokenize` or Python prints them: between commas or spaces, and perhaps
/// in brackets.
void add_token_ids(std::string list, std::vector<int64_t>& ids) {
  constexpr std::string_view kSpaces = " \t\r\n";
  list = without_byte_order_mark(list);
  list.erase(0, list.find_first_not_of(kSpaces));
  list.erase(list.find_last_not_of(kSpaces) + 1);
  if (list.starts_with('[') && list.ends_with(']')) {
    list = list.substr(1, list.size() - 2);
  }
  const size_t before = ids.size();
  std::istringstream fields(list);
  for (std::string field; std::getline(fields, field, ',');) {
    std::istringstream words(field);
    for (std::string word; words >> word;) {
      const auto [end, error] =
          std::from_chars(word.data(), word.data() + word.size(), ids.emplace_back());
      if (error != std::errc() || *end != '\0') {
        throw CLI::ValidationError("--tokens", '"' + word + "\" is no token id");
      }
    }
  }
  if (ids.size() == before) {
    throw CLI::ValidationError("--tokens", "a token id is missing");
  }
}

/// What to add to a failure's cause. Under such a limit, threads and libraries fail in many ways.
std::string address_space_limit() {
  rlimit limit{};
  if (getrlimit(RLIMIT_AS, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY) {
    return "";
  }
  return " (`ulimit -v` limits the address space to " +
         size_text(static_cast<double>(limit.rlim_cur)) + ")";
}

class CommandLine {
 public:
  CommandLine() {
    app_.require_subcommand(1);
    app_.set_version_flag("--version", std::string("tenon ") + tenon_version() + ", plugin ABI " +
                                           std::to_string(TENON_ABI_MAJOR) + "." +
                                           std::to_string(TENON_ABI_MINOR));
    app_.footer(
        "Examples:\n  tenon run hf:HuggingFaceTB/SmolLM2-135M-Instruct \"Why is the sky blue?\"\n"
        "  tenon serve model.gguf --port 8080\n"
        "  tenon quantize model-folder --type q4_k_m --output model.gguf\n"
        "  tenon exec model.onnx --input x=x.npy --output-dir out\n"
        "  tenon bench model model.gguf --device all");
    json(command(app_, "devices", "List the devices, and why a plugin is not used", list_devices));
    declare_run();
    declare_serve();
    declare_inspection();
    declare_preparation();
    declare_bench();
  }

  int execute(int argc, char** argv) {
    try {
      const auto named = [&](const CLI::App* each) { return each->get_name() == argv[1]; };
      if (argc > 1 && argv[1][0] != '-' && std::as_const(app_).get_subcommands(named).empty()) {
        throw CLI::ValidationError(argv[1], "there is no such command");
      }
      app_.parse(argc, argv);
    } catch (const CLI::ParseError& error) {
      return app_.exit(error) == 0 ? 0 : 2;
    }
    action_(options_);
    return 0;
  }

 private:
  using Action = void (*)(const Options&);

  CLI::App* command(CLI::App& parent, const std::string& name, const std::string& help,
                    Action action) {
    return parent.add_subcommand(name, help)->callback([this, action] { action_ = action; });
  }
  CLI::App* json(CLI::App* app) {
    app->add_flag("--json", options_.json, "Print the result as JSON");
    return app;
  }
  CLI::App* computes(CLI::App* app) {
    app->add_option("--device", options_.device,
                    "auto, a plugin such as cuda, or a device such as cuda:1");
    app->add_flag("--strict", options_.strict, "Fail rather than run an op on another device");
    app->add_option("--threads", options_.threads, "The most CPU threads to use")
        ->check(CLI::Range(1, 4096));
    app->add_option("--trace", options_.trace, "Write a timeline that Perfetto opens")
        ->type_name("F.json");
    choice(app, "--strategy", options_.strategy, {"autotune", "default", "naive"},
           "How kernels are chosen");
    return app;
  }
  CLI::App* names_model(CLI::App* app) {
    app->add_option("MODEL", options_.model,
                    "A .gguf file, a Hugging Face folder, or hf:owner/name")
        ->required();
    return app;
  }
  CLI::App* runs_model(CLI::App* app) {
    computes(names_model(app));
    count(app, "--context-length", options_.context_length, 1, "The most tokens in the sequence");
    choice(app, "--cache-type", options_.cache_type, {"f32", "f16", "bf16", "f8_e4m3"},
           "The type of the KV cache");
    return rounds(app);
  }

  CLI::App* rounds(CLI::App* app) {
    choice(app, "--precision", options_.precision, {"mixed", "exact", "tf32", "int8"},
           "What a matmul may round");
    return app;
  }

  CLI::App* takes_inputs(CLI::App* app) {
    app->add_option("--input", options_.inputs, "An ONNX model's input, and the file that holds it")
        ->type_name("NAME=F.npy")
        ->allow_extra_args(false)
        ->check([](const std::string& given) {
          return given.find('=') == std::string::npos ? "it must be NAME=F.npy" : "";
        });
    return app;
  }

  CLI::App* runs_onnx(CLI::App* app) {
    app->add_option("MODEL", options_.model, "An .onnx file")->required();
    return takes_inputs(rounds(computes(app)));
  }
  static void count(CLI::App* app, const std::string& name, int64_t& value, int64_t least,
                    const std::string& help) {
    app->add_option(name, value, help)->check(CLI::Range(least, kLargest).description(""));
  }
  static CLI::Option* choice(CLI::App* app, const std::string& name, std::string& value,
                             const std::vector<std::string>& choices, const std::string& help) {
    return app->add_option(name, value, help)->transform(CLI::IsMember(choices, CLI::ignore_case));
  }

  void declare_run() {
    CLI::App* app =
        json(runs_model(command(app_, "run", "Answer a prompt, or chat without one", run)));
    text(app, "PROMPT", "Piped input is joined to it. Without it, there is a chat");
    add_file_option(*app, "-f,--file", options_.prompt_file, "F", "Read the prompt from a file");
    CLI::Option* raw = app->add_flag("--raw", options_.raw,
                                     "Continue the text as it is, without the chat template");
    app->add_option("--system", options_.system, "The system message");
    add_file_option(*app, "--chat", options_.chat, "F.json",
                    "Answer a conversation: its messages, tools and arguments")
        ->excludes(raw);
    chat_template(app)->excludes(raw);
    add_answer_options(*app, options_.answer);
  }

  void declare_serve() {
    CLI::App* app =
        runs_model(command(app_, "serve", "Serve OpenAI's API, and a page to chat in", serve));
    app->add_flag("--verbose", options_.verbose, "Log each response's route and status");
    app->add_option("--system", options_.system, "The system message of a chat that has none");
    chat_template(app);
    add_answer_options(*app, options_.answer);
    add_server_options(*app, options_.server);
    app->footer(
        "MODEL may also be an ONNX encoder of texts. A request overrides the options of "
        "answers and sampling.");
  }

  CLI::Option* text(CLI::App* app, const std::string& name, const std::string& help) {
    return app->add_option_function<std::string>(
        name, [this](const std::string& given) { options_.text = given; }, help);
  }

  CLI::Option* chat_template(CLI::App* app) {
    return add_file_option(*app, "--chat-template", options_.chat_template, "F",
                           "Use this Jinja template, not the model's");
  }

  void declare_tokenize() {
    CLI::App* app = json(names_model(
        command(app_, "tokenize", "Print the token ids of a text, or a chat's prompt", tokenize)));
    CLI::Option* chat = add_file_option(*app, "--chat", options_.chat, "F.json",
                                        "A conversation: its messages, tools and arguments");
    text(app, "TEXT", "The text")->excludes(chat);
    chat_template(app)->needs(chat);
    app->parse_complete_callback([this] {
      if (!options_.text && options_.chat.empty()) {
        throw CLI::RequiredError("TEXT or --chat");
      }
    });
  }

  void declare_inspection() {
    names_model(command(app_, "download", "Fetch a model, and print its path", download));
    declare_tokenize();

    CLI::App* logits =
        runs_model(command(app_, "logits", "Write the logits after each token", write_logits));
    const auto add_ids = [this](const std::vector<std::string>& lists) {
      for (const std::string& list : lists) {
        add_token_ids(list, options_.tokens);
      }
    };
    logits
        ->add_option_function<std::vector<std::string>>("--tokens", add_ids,
                                                        "Token ids, between commas or spaces")
        ->type_name("1,2,3")
        ->allow_extra_args(false)
        ->required();
    logits->add_option("--output", options_.output, "The .npy file for f32 [tokens, vocabulary]")
        ->required();
    logits->add_flag("--step", options_.step, "Feed the tokens one at a time");

    runs_onnx(command(app_, "exec", "Run an ONNX model on .npy files", execute_onnx))
        ->add_option("--output-dir", options_.output, "The folder for NAME.npy of each output")
        ->required();

    CLI::App* plan = takes_inputs(json(runs_model(
        command(app_, "explain", "Show the launches and the memory of one run", explain))));
    count(plan, "--length", options_.length, 1, "The tokens in the run (default 1)");
    plan->add_flag("--dot", options_.dot, "Print the plan for Graphviz")->excludes("--json");
  }

  void declare_preparation() {
    CLI::App* writer = computes(names_model(
        command(app_, "quantize", "Write a model as a GGUF file of another type", quantize_model)));
    std::vector<std::string> types;
    while (const char* type = tenon_written_type(types.size())) {
      types.emplace_back(type);
    }
    choice(writer, "--type", options_.type, types, "The type of its matrices")->required();
    writer->add_flag("--pure", options_.pure, "Give no matrix more bits than the others");
    add_file_option(*writer, "--imatrix", options_.importance, "F",
                    "An importance matrix, from llama-imatrix");
    writer->add_option("--output", options_.output, "The .gguf file")->required();

    takes_inputs(json(runs_model(
                     command(app_, "tune", "Find a model's fastest kernels ahead of time", tune))))
        ->add_flag("--verbose", options_.verbose,
                   "Also print what was timed, pruned or dropped, and why");

    CLI::App& cache = *json(
        app_.add_subcommand("cache", "List, clear or export the caches")->require_subcommand(0, 1));
    cache.preparse_callback([this](size_t) { action_ = list_cache; });
    for (CLI::App* each :
         {json(command(cache, "list", "List what is cached (the default)", list_cache)),
          command(cache, "clear", "Remove what is cached", clear_cache)}) {
      choice(each, "CACHE", options_.cache, {"kernels", "tuning"}, "Only this one");
    }
    command(cache, "export", "Copy the tuning results, to ship them", export_cache)
        ->add_option("FOLDER", options_.output, "It is made if it is missing")
        ->required();
  }

  void declare_bench() {
    CLI::App& bench = *app_.add_subcommand("bench", "Measure speed")->require_subcommand(1);
    CLI::App* model =
        json(runs_model(command(bench, "model", "Time prefill and decoding", bench_model)));
    count(model, "--prefill", options_.prefill, 0, "Tokens of the prompt (default 512)");
    count(model, "--decode", options_.decode, 0, "Tokens to decode (default 128)");
    count(model, "--depth", options_.depth, 0, "Tokens in the cache beforehand (default 0)");

    count(model, "--sequences", options_.sequences, 1,
          "Sequences that decode in one batch (default 1)");
    model->footer("With --device all, it compares every device in one table.");

    CLI::App* matmul = json(computes(
        command(bench, "matmul", "Time [M, K] times the transpose of [N, K]", bench_matmul)));
    matmul->add_option("M_N_K", options_.sizes, "The three sizes")
        ->expected(3)
        ->required()
        ->check(CLI::Range(int64_t{1}, kLargest).description(""));
    std::vector<std::string> types{"f32", "f16", "bf16", "f8_e4m3", "f8_e5m2", "i8"};
    choice(matmul, "--type", options_.type, types, "The type of the left side (default f32)");
    std::ranges::copy(quantized_kinds(), std::back_inserter(types));
    choice(matmul, "--weights", options_.weights, types, "That of the right side, if it differs");

    CLI::App* block = computes(command(
        bench, "block", "Run a built-in quantized transformer block on each device", bench_block));
    CLI::App* onnx =
        json(runs_onnx(command(bench, "onnx", "Time the runs of an ONNX model", bench_onnx)));
    for (CLI::App* each : {model, matmul, block, onnx}) {
      each->add_option("--repeats", options_.repeats, "Samples to take the median of (default 5)")
          ->check(CLI::Range(1, 10000).description(""));
    }
  }

  CLI::App app_{"Runs language models and tensor graphs on backends that are found at run time.",
                "tenon"};
  Options options_;
  Action action_ = nullptr;
};

}  // namespace
}  // namespace tenon::host

int main(int argc, char** argv) {
  using namespace tenon::host;
  prepare_streams();
  try {
    const int status = CommandLine().execute(argc, argv);
    flush_output();
    return status;
  } catch (const std::bad_alloc&) {
    notice("the host is out of memory" + address_space_limit());
  } catch (const std::exception& error) {
    notice(error.what() + address_space_limit());
  }
  return 1;
}
