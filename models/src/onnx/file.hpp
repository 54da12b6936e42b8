// An ONNX file as plain structs. Only file.cpp sees protobuf.
#pragma once

#include <filesystem>
#include <map>

#include "files/input_files.hpp"
#include "files/mapped_file.hpp"
#include "onnx/stored.hpp"

namespace tenon::models::onnx {

struct Subgraph;

/// A single number is a list of one.
struct Attribute {
  std::vector<int64_t> integers{};
  std::vector<float> reals{};
  std::string words{};  // those of a list have spaces between them
  std::shared_ptr<const Stored> tensor{};
  std::shared_ptr<const Subgraph> graph{};
  /// Within a function: the name of the caller's attribute that this one stands for.
  std::string reference{};
};
using Attributes = std::map<std::string, Attribute, std::less<>>;

struct Node {
  std::string op;  // with its domain and a dot in front, unless that is ONNX's own
  std::string name;
  std::vector<std::string> inputs;  // "" where one is left out
  std::vector<std::string> outputs;
  Attributes attributes;
};

/// Whether `word` is among `words`, which spaces separate.
bool lists(std::string_view words, std::string_view word);

struct Port {
  std::string name;
  ElementType element;
  bool has_shape = false;
  Shape shape{};  // -1 for a size that each run chooses
  std::vector<std::string> size_names{};

  TenonType type() const { return element.type; }
  /// "i64[batch, 128]"
  std::string describe() const;
};

struct Subgraph {
  std::vector<Node> nodes;
  std::vector<std::shared_ptr<const Stored>> initializers;
  std::vector<Port> inputs;  // but for those that have an initializer
  std::vector<Port> outputs;
};

struct File {
  explicit File(const std::filesystem::path& path);
  /// It keeps a copy of what it needs.
  explicit File(std::span<const std::byte> bytes);

  std::string name;
  int64_t opset = 0;
  Subgraph graph;
  InputFiles inputs;

 private:
  /// `key` names the bytes, for sharing weights. Without a `file` there can be no external data.
  void read(std::string_view bytes, const std::string& key, const MappedFile* file);
};

}  // namespace tenon::models::onnx
