// tenon exec.
#include "commands/exec.hpp"

#include <algorithm>
#include <set>

#include "hub/hub.hpp"
#include "npy.hpp"
#include "output_files.hpp"

namespace tenon::host {
namespace {

Tensor zeros_for(const Context& context, const TenonOnnxPort& port, int64_t length) {
  if (port.rank < 0) {
    throw std::runtime_error(std::string("the file states no shape for the input ") + port.name +
                             ": give it with --input");
  }
  Shape shape(port.shape, port.shape + port.rank);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    shape[axis] = shape[axis] >= 0 ? shape[axis] : axis == 0 && port.rank > 1 ? 1 : length;
  }
  return {context, port.type, shape};
}

/// A name from a file never leads outside the folder.
std::string file_name_of(std::string name) {
  std::ranges::replace_if(name, [](unsigned char each) { return each == '/' || each < ' '; }, '_');
  return name + ".npy";
}

}  // namespace

bool names_onnx(const Options& options) {
  return std::ranges::equal(std::filesystem::path(options.model).extension().string(),
                            std::string_view(".onnx"), {},
                            [](unsigned char each) { return std::tolower(each); });
}

OnnxJob::OnnxJob(const Options& options, bool made_up)
    : context(open_runtime(options)),
      model(locate_model(options.model)),
      session(context, model, precision_of(options)),
      inputs(model.inputs().size()),
      files(model.files()) {
  const std::vector<TenonOnnxPort> ports = model.inputs();
  for (const std::string& given : options.inputs) {
    const auto port = std::ranges::find_if(ports, [&](const TenonOnnxPort& each) {
      return given.starts_with(each.name + std::string("="));
    });
    if (port == ports.end()) {
      std::string names;
      std::ranges::for_each(ports, [&](const TenonOnnxPort& each) {
        names.append(names.empty() ? "" : ", ").append(each.name);
      });
      throw std::runtime_error("the model has no input " + given.substr(0, given.find('=')) +
                               "; it has: " + names);
    }
    files.push_back(given.substr(std::string_view(port->name).size() + 1));
    Array array;
    try {
      array = read_npy(files.back(), port->type);
    } catch (const std::runtime_error& error) {
      throw std::runtime_error(std::string("the input ") + port->name + ": " + error.what());
    }
    (inputs[port - ports.begin()] = Tensor(context, array.type, array.shape))
        .write(std::span(array.bytes));
  }
  for (size_t i = 0; made_up && i < ports.size(); ++i) {
    inputs[i] =
        inputs[i].get() != nullptr ? inputs[i] : zeros_for(context, ports[i], options.length);
  }
}

void execute_onnx(const Options& options) {
  OnnxJob job(options, false);
  std::set<std::string> names;
  for (const TenonOnnxPort& port : job.model.outputs()) {
    if (!names.insert(file_name_of(port.name)).second) {
      throw std::runtime_error("two outputs would be written to " + file_name_of(port.name));
    }
  }
  const std::vector<Tensor> outputs = job.session(job.inputs);
  const std::filesystem::path folder = options.output;
  if (std::error_code error; !std::filesystem::create_directories(folder, error) && error) {
    throw std::runtime_error("cannot make the folder " + options.output + ": " + error.message());
  }
  OutputFiles files(job.files);
  for (const TenonOnnxPort& port : job.model.outputs()) {
    files.add(folder / file_name_of(port.name));
  }
  for (size_t i = 0; i < outputs.size(); ++i) {
    std::string bytes(outputs[i].bytes(), '\0');
    outputs[i].read(std::as_writable_bytes(std::span(bytes)));
    files.write(i, {npy_header(outputs[i].type(), outputs[i].shape()), bytes});
  }
  files.commit();
}

}  // namespace tenon::host
