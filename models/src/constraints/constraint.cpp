#include "constraints/constraint.hpp"

#include <xgrammar/matcher.h>

#include <list>

#include "constraints/budget.hpp"
#include "constraints/deadline.hpp"
#include "constraints/reply_grammar.hpp"

namespace tenon::models {
namespace {

constexpr int kMaskBits = 32;

/// XGrammar never allows a token without bytes, which suits the end tokens: they are added to its
/// masks. The other special tokens get a byte that no text has, so only their id matches them.
xgrammar::TokenizerInfo vocabulary_view(const Tokenizer& tokenizer, int64_t vocabulary) {
  std::vector<std::string> tokens;
  for (int32_t token = 0; token < std::min(std::ssize(tokenizer.bytes_of), vocabulary); ++token) {
    const std::string& bytes = tokenizer.bytes_of[token];
    const std::string spelled = bytes.empty() ? std::string(1, kSpecialMark) : bytes;
    tokens.push_back(tokenizer.ends.contains(token) ? "" : spelled);
  }
  return {tokens, xgrammar::VocabType::RAW, static_cast<int>(vocabulary), std::vector<int32_t>()};
}

template <class Step>
bool matcher_step(Step&& step) {
  constraints::Deadline deadline;
  return constraints::at_place("the constraint", step);
}

}  // namespace

struct Constraint::State {
  xgrammar::CompiledGrammar grammar;
  xgrammar::GrammarMatcher matcher;
  int64_t vocabulary;
  std::vector<int32_t> ends;
};

Constraint::Constraint(std::unique_ptr<State> state) : state_(std::move(state)) {}
Constraint::Constraint(Constraint&&) noexcept = default;
Constraint& Constraint::operator=(Constraint&&) noexcept = default;
Constraint::~Constraint() = default;

bool Constraint::fill_mask(std::span<uint32_t> mask) {
  int64_t words = (state_->vocabulary + kMaskBits - 1) / kMaskBits;
  require(std::ssize(mask) == words, "a mask needs ", words, " words, not ", mask.size());
  DLTensor tensor{mask.data(), {kDLCPU, 0}, 1, xgrammar::GetBitmaskDLType(), &words, nullptr, 0};
  const bool restricts =
      matcher_step([&] { return state_->matcher.FillNextTokenBitmask(&tensor); });
  mask.back() &= ~uint32_t{0} >> (words * kMaskBits - state_->vocabulary);
  if (!complete()) {
    require(std::ranges::any_of(mask, std::identity()),
            "no token of this model's vocabulary continues the answer within its constraint");
    return restricts;
  }
  for (const int32_t end : state_->ends) {
    mask[end / kMaskBits] |= uint32_t{1} << (end % kMaskBits);
  }
  return restricts;
}

void Constraint::accept(int32_t token) {
  const bool is_end = std::ranges::find(state_->ends, token) != state_->ends.end();
  const bool allowed =
      is_end ? complete() : matcher_step([&] { return state_->matcher.AcceptToken(token); });
  require(allowed, "the constraint does not allow the token ", token, " here");
}

bool Constraint::complete() const { return state_->matcher.IsCompleted(); }

Constraint Constraint::restarted() const {
  return Constraint(
      std::make_unique<State>(State{state_->grammar, xgrammar::GrammarMatcher(state_->grammar),
                                    state_->vocabulary, state_->ends}));
}

/// A grammar works out the mask of each of its states when a reply first comes there. That keeps
/// compiling short however large it is, but makes it grow, so its size is read at each use.
class Constraints::Cache {
 public:
  explicit Cache(const xgrammar::TokenizerInfo& vocabulary)
      : compiler_(vocabulary, /*max_threads=*/1, /*cache_enabled=*/true, kMostBytes,
                  /*enable_dynamic_compilation=*/true) {}

  xgrammar::CompiledGrammar compiled(const std::string& ebnf) {
    const auto found = std::ranges::find(latest_, ebnf, &Entry::ebnf);
    if (found == latest_.end()) {
      latest_.push_front({ebnf, compiler_.CompileGrammar(ebnf)});
    } else {
      latest_.splice(latest_.begin(), latest_, found);
    }
    xgrammar::CompiledGrammar grammar = latest_.front().grammar;
    drop_oldest();
    return grammar;
  }

 private:
  static constexpr int64_t kMostBytes = 128 << 20;
  static constexpr size_t kMostGrammars = 32;

  struct Entry {
    std::string ebnf;
    xgrammar::CompiledGrammar grammar;
  };

  void drop_oldest() {
    size_t kept = 0;
    size_t bytes = 0;
    for (const Entry& entry : latest_) {
      bytes += entry.ebnf.size() + entry.grammar.MemorySizeBytes();
      kept += bytes <= kMostBytes && kept < kMostGrammars ? 1 : 0;
    }
    latest_.erase(std::next(latest_.begin(), static_cast<ptrdiff_t>(kept)), latest_.end());
  }

  xgrammar::GrammarCompiler compiler_;
  std::list<Entry> latest_;
};

Constraints::Constraints(std::shared_ptr<const Tokenizer> tokenizer, int64_t vocabulary)
    : tokenizer_(std::move(tokenizer)), vocabulary_(vocabulary) {}
Constraints::Constraints(Constraints&&) noexcept = default;
Constraints& Constraints::operator=(Constraints&&) noexcept = default;
Constraints::~Constraints() = default;

std::optional<Constraint> Constraints::for_request(const OrderedJson& request,
                                                   std::string_view prompt_text,
                                                   std::mutex* mutex) {
  const std::optional<std::string> ebnf =
      constraints::reply_grammar(*tokenizer_, request, prompt_text);
  if (!ebnf) {
    return std::nullopt;
  }
  std::vector<int32_t> ends;
  std::ranges::copy_if(tokenizer_->ends, std::back_inserter(ends),
                       [&](int32_t end) { return end >= 0 && end < vocabulary_; });
  const auto lock = mutex != nullptr ? std::unique_lock(*mutex) : std::unique_lock<std::mutex>();
  return constraints::at_place("the constraint", [&] {
    if (!cache_) {
      cache_ = std::make_unique<Cache>(vocabulary_view(*tokenizer_, vocabulary_));
    }
    const xgrammar::CompiledGrammar grammar = cache_->compiled(*ebnf);
    Constraint::State state{grammar, xgrammar::GrammarMatcher(grammar), vocabulary_, ends};
    return Constraint(std::make_unique<Constraint::State>(std::move(state)));
  });
}

}  // namespace tenon::models
