// The norms of a layer's heads, with their RoPE and their writes into a cache. A thread takes a
// token's heads of one chain through all of these.
#include "ops/stages.hpp"

namespace tenon::cpu {
namespace {

class Heads : public Operation {
 public:
  explicit Heads(const Setup& setup) : Operation(setup) {
    decline_aliases();
    for (const sdk::HeadChain& nodes : std::get<sdk::HeadsForm>(form).chains) {
      const int64_t length = largest(nodes.norm->inputs[0], 1) * size_;
      chains_.push_back({nodes, length, NormStage(*nodes.norm),
                         nodes.rope != nullptr ? std::optional(RopeStage(*this, *nodes.rope))
                                               : std::nullopt});
      longest_ = std::max(longest_, length);
    }
    row_ = reserve_for_each_thread<float>(longest_ + kPanel);
  }

  void run(const Frame& frame) const override {
    frame.for_rows(frame[node().inputs[0]].size(0), longest_, [&](Range tokens, int thread) {
      for (int64_t token = tokens.first; token < tokens.end(); ++token) {
        for (const Chain& chain : chains_) {
          run_chain(frame, thread, chain, token);
        }
      }
    });
  }

 private:
  struct Chain {
    sdk::HeadChain nodes;
    int64_t length;  // of a token's heads together
    NormStage norm;
    std::optional<RopeStage> rope;
  };

  void run_chain(const Frame& frame, int thread, const Chain& chain, int64_t token) const {
    float* values = frame.at(row_, thread);
    const Range elements{token * chain.length, chain.length};
    frame[chain.nodes.norm->inputs[0]].read(elements, values);
    for (int64_t head = 0; head < chain.length; head += size_) {
      chain.norm.normalize(frame, values + head, size_);
    }
    frame[chain.nodes.norm->outputs[0]].write(elements, values);
    if (chain.rope) {
      chain.rope->rotate(frame, thread, token, values, chain.length);
      frame[chain.nodes.rope->outputs[0]].write(elements, values);
    }
    if (const sdk::Node* scatter = chain.nodes.scatter) {
      const View& table = frame[scatter->outputs[0]];
      if (const int64_t row = frame[scatter->inputs[1]].index(token);
          row >= 0 && row < table.size(0)) {
        table.write({row * chain.length, chain.length}, values);
      }
    }
  }

  int64_t size_ = largest(node().inputs[0], 2);
  int64_t longest_ = 0;
  std::vector<Chain> chains_;
  Scratch<float> row_{};
};

}  // namespace

OperationPointer make_heads(const Setup& setup) { return std::make_shared<Heads>(setup); }

}  // namespace tenon::cpu
