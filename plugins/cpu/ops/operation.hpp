// What every kernel of this plugin is made of: a plan that is fixed when it is prepared, and a
// frame that holds the sizes and addresses of one launch.
#pragma once

#include "ops/view.hpp"
#include "tenon/sdk/backend.hpp"
#include "tenon/sdk/forms.hpp"
#include "thread_pool.hpp"

namespace tenon::cpu {

/// Elements of light work that repay a thread for taking them.
constexpr int64_t kTaskElements = 16384;

struct Machine {
  const Tier& tier;
  ThreadPool& pool;

  /// Runs `body(range, thread)` over 0 to `count`, in pieces of `size`.
  template <class Body>
  void for_ranges(int64_t count, int64_t size, Body body) const {
    pool.run(sdk::divide_up(count, size),
             [&](int64_t task, int thread) { body(Range{0, count}.piece(task, size), thread); });
  }

  /// The same over rows of `length` elements, in pieces of a task's worth.
  template <class Body>
  void for_rows(int64_t rows, int64_t length, Body body) const {
    for_ranges(rows, sdk::divide_up(kTaskElements, std::max<int64_t>(length, 1)), body);
  }
};

/// An array in the scratch workspace. It is shared by all threads if `thread_stride` is 0.
template <class Element>
struct Scratch {
  int64_t offset = 0;
  int64_t thread_stride = 0;
};

struct Frame : Machine {
  sdk::SymbolValues symbols;
  std::span<const View> views;  // of each value; an internal one has a shape and no memory
  std::byte* scratch;

  const View& operator[](int32_t value) const { return views[value]; }
  /// Null for an absent input.
  const View* optional(int32_t value) const {
    return value == sdk::kNone ? nullptr : &views[value];
  }
  template <class Element>
  Element* at(Scratch<Element> array, int thread = 0) const {
    return reinterpret_cast<Element*>(scratch + array.offset + thread * array.thread_stride);
  }
};

/// What an operation is made from. The request outlives it.
struct Setup {
  Machine machine;
  const sdk::Request& request;
  sdk::Form form = sdk::classify(request);
  sdk::Schedule schedule{};

  /// The anchor of its RowForm, or else its first node.
  const sdk::Node& node() const {
    const auto* rows = std::get_if<sdk::RowForm>(&form);
    return rows != nullptr ? *rows->anchor : request.nodes[0];
  }
};

class Operation : public sdk::Kernel, public Setup {
 public:
  explicit Operation(const Setup& setup);

  std::shared_ptr<sdk::Binding> bind(std::span<const sdk::Tensor> operands,
                                     const sdk::Region& scratch,
                                     const sdk::Region& persistent) const override;
  /// It neither allocates nor throws.
  virtual void run(const Frame& frame) const = 0;

  const sdk::Value& value(int32_t number) const { return request.values[number]; }
  /// The greatest size of an axis at any launch.
  int64_t largest(int32_t number, int axis) const {
    return request.largest(value(number).size(axis));
  }

  /// For an operation that may write an output before it has read all of its inputs.
  void decline_aliases() const;

  /// Adds an array to the scratch workspace, during construction.
  template <class Element>
  Scratch<Element> reserve_shared(int64_t count) {
    return {reserve(count, sizeof(Element), 1).offset, 0};
  }
  template <class Element>
  Scratch<Element> reserve_for_each_thread(int64_t count) {
    const auto [offset, stride] = reserve(count, sizeof(Element), machine.pool.threads());
    return {offset, stride};
  }

 private:
  Scratch<std::byte> reserve(int64_t count, int64_t element_bytes, int copies);

  std::vector<Storage> storages_;
};

class Binding : public sdk::Binding {
 public:
  Binding(const Operation& operation, std::vector<View> views, std::byte* scratch)
      : operation_(operation), views_(std::move(views)), scratch_(scratch) {}

  void run(sdk::SymbolValues symbols);

 private:
  const Operation& operation_;
  std::vector<View> views_;
  std::byte* scratch_;
  /// Those that the views are sized for.
  std::vector<int64_t> symbols_ = std::vector<int64_t>(operation_.request.symbols.size());
  bool sized_ = false;
};

// The operation for each form of request.

using OperationPointer = std::shared_ptr<Operation>;

OperationPointer make_map(const Setup& setup);
/// GATHER and SCATTER.
OperationPointer make_indexing(const Setup& setup);
OperationPointer make_dequantize(const Setup& setup);
OperationPointer make_quantize(const Setup& setup);
OperationPointer make_rope(const Setup& setup);
OperationPointer make_heads(const Setup& setup);
OperationPointer make_attention(const Setup& setup);
OperationPointer make_reduce(const Setup& setup);
/// Norms and softmax.
OperationPointer make_rows(const Setup& setup);
OperationPointer make_interpreted(const Setup& setup);
OperationPointer make_top_k(const Setup& setup);
OperationPointer make_causal_convolution(const Setup& setup);
OperationPointer make_linear_attention(const Setup& setup);
/// CONVOLUTION and POOL.
OperationPointer make_windows(const Setup& setup);
OperationPointer make_sort(const Setup& setup);
OperationPointer make_scan(const Setup& setup);

sdk::Candidate matmul_candidate(const Setup& setup);
OperationPointer make_matmul(const Setup& setup);
sdk::Candidate indexed_matmul_candidate(const Setup& setup);
OperationPointer make_indexed_matmul(const Setup& setup);

}  // namespace tenon::cpu
