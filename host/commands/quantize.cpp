// tenon quantize.
#include <csignal>
#include <filesystem>

#include "commands/commands.hpp"
#include "console.hpp"
#include "hub/hub.hpp"
#include "output_files.hpp"

namespace tenon::host {
namespace {

volatile std::sig_atomic_t interrupted = 0;

}  // namespace

void quantize_model(const Options& options) {
  const Context context(open_runtime(options));
  require_no_input(options.output, {});  // the library knows the model's own files
  const Model model(locate_model(options.model));
  // To stop in order leaves no partial file behind.
  for (const int number : {SIGINT, SIGTERM, SIGHUP}) {
    std::signal(number, [](int) { interrupted = 1; });
  }
  uint32_t requantized = 0;
  {
    Progress progress("quantizing " + options.model, model.info().weight_bytes);
    auto watcher = [&](std::string_view stage, uint64_t done, uint64_t /*total*/) {
      if (stage == "writing") {
        progress.update(done);
      }
      return interrupted == 0;
    };
    context.watch(watcher);
    const char* importance = options.importance.empty() ? nullptr : options.importance.c_str();
    requantized = model.write(
        context, {0, options.pure ? 1U : 0U, options.type.c_str(), importance}, options.output);
    context.stop_watching();
  }
  if (requantized > 0) {
    notice("warning: " + std::to_string(requantized) +
           " matrices were already quantized, and requantizing adds to their error; for a better "
           "file, start from the model in f16 or bf16");
  }
  notice("wrote " + options.output + " (" +
         size_text(static_cast<double>(std::filesystem::file_size(options.output))) + ")");
}

}  // namespace tenon::host
