// The inputs of an import, and what it takes for granted about them.
#pragma once

#include "onnx/names.hpp"
#include "onnx/term.hpp"

namespace tenon::models::onnx {

/// How far an import's symbols reach: to a power of two, to the largest size so far, or not at all.
enum class Bounds : uint8_t { Roomy, Tight, None };

/// The largest that each named size has been.
using LargestSizes = std::map<std::string, int64_t>;

class Signature {
 public:
  /// Adds an input to the graph, or else takes its numbers as known.
  Term add(Builder& builder, Slot& slot, Bounds bounds, LargestSizes& largest);
  /// Once all nodes are lowered.
  void finish(Builder& builder);

  /// Whether the import serves what its slots hold now. If so, its symbols have their values.
  bool fits();
  /// Whether it serves only runs that the other serves too, as far as their inputs tell.
  bool is_within(const Signature& other) const;
  /// The inputs of the graph, for a run that fits.
  std::span<const TenonTensor* const> tensors(const Context& context);

  const SymbolValues& values() const { return values_; }
  /// The values of the declared symbols.
  std::vector<int64_t> declared() const;
  bool has_symbols() const { return !symbols_.empty(); }

 private:
  struct Input {
    Slot* slot;
    TenonType type;
    Dims shape{};
    std::optional<Numbers> numbers{};
  };
  struct Symbol {
    int64_t number;
    int64_t maximum;
    bool is_size;  // of an input; any other is given as the size of an empty tensor
  };

  Dim symbol_for(Builder& builder, const std::string& kind, const std::string& name, int64_t value,
                 Bounds bounds, LargestSizes& largest);
  Term add_numbers(Builder& builder, Input& input, Bounds bounds, LargestSizes& largest);
  bool takes(Dim due, int64_t size);
  bool takes(const Input& input);

  std::vector<Input> inputs_;
  std::vector<Symbol> symbols_;
  std::map<std::pair<std::string, int64_t>, Dim> by_kind_;
  Guards guards_;
  SymbolValues values_;
  std::vector<const TenonTensor*> tensors_;  // kept, so that a run need not allocate
  std::vector<Tensor> made_;
};

/// The same memory as another type of the same size.
TenonTensor* retyped_view(const TenonTensor* tensor, TenonType type);

}  // namespace tenon::models::onnx
