#include "text/sentence_piece_model.hpp"

#include <algorithm>
#include <cmath>
#include <memory_resource>

#include "files/limits.hpp"
#include "files/mapped_file.hpp"
#include "sentence_piece.pb-c.h"

namespace tenon::models {
namespace {

enum SentencePieceMethod { kByUnigram = 1, kByBpe = 2 };

/// Owns a parsed message, and stops the parser at a limit: two bytes of a file can ask for a
/// hundred.
class ParsedModel {
 public:
  explicit ParsedModel(const MappedFile& file) {
    ProtobufCAllocator allocator{allocate, [](void*, void*) {}, this};
    model_ = sentence_piece__model__unpack(&allocator, file.bytes().size(),
                                           reinterpret_cast<const uint8_t*>(file.bytes().data()));
    limits::kSentencePieceMemory.check(asked_, file.name());
    if (out_of_memory_) {
      throw std::bad_alloc();
    }
    if (model_ == nullptr || model_->training == nullptr || model_->normalizing == nullptr) {
      refuse(file.name(), "it is no SentencePiece model, or is damaged or cut short");
    }
  }

  const SentencePiece__Model* operator->() const { return model_; }

 private:
  static void* allocate(void* owner, size_t bytes) noexcept {
    ParsedModel& self = *static_cast<ParsedModel*>(owner);
    self.asked_ += bytes;
    try {
      return self.asked_ > limits::kSentencePieceMemory.most
                 ? nullptr
                 : self.memory_.allocate(std::max<size_t>(bytes, 1));
    } catch (const std::bad_alloc&) {
      self.out_of_memory_ = true;
      return nullptr;
    }
  }

  std::pmr::monotonic_buffer_resource memory_;
  uint64_t asked_ = 0;
  bool out_of_memory_ = false;
  const SentencePiece__Model* model_ = nullptr;
};

/// Each of its lines is a token in Base64, a space and a rank.
bool is_tiktoken_file(std::string_view bytes) {
  const std::string_view first_line = bytes.substr(0, bytes.find_first_of("\r\n"));
  return first_line.ends_with(" 0");
}

void require_supported(const SentencePiece__Training& training,
                       const SentencePiece__Normalizing& normalizing, const std::string& file) {
  const auto refuse_if = [&](bool found, const auto&... what) {
    if (found) {
      refuse(file, what..., " is not supported");
    }
  };
  refuse_if(training.method != kByUnigram && training.method != kByBpe,
            "a model_type other than BPE and Unigram");
  refuse_if(normalizing.precompiled_charsmap.len > 0, "the normalizer \"", normalizing.name, "\"");
  refuse_if(normalizing.remove_extra_whitespaces != 0, "the setting remove_extra_whitespaces");
  refuse_if(normalizing.escape_whitespaces == 0, "a model without escape_whitespaces");
  refuse_if(training.treat_whitespace_as_suffix != 0, "the setting treat_whitespace_as_suffix");
}

SentencePieceModel::Piece checked_piece(const SentencePiece__Piece& piece, size_t id,
                                        const std::string& file) {
  limits::kToken.check(piece.text.len, file);
  std::string characters(piece.text.data, piece.text.data + piece.text.len);
  if (characters.empty() || valid_bytes(characters) != characters.size()) {
    refuse(file, "the piece ", id, " is empty or not UTF-8");
  }
  if (!std::isfinite(piece.score)) {
    refuse(file, "the score of the piece ", id, " is not finite");
  }
  if (piece.kind < kNormal || piece.kind > kByte || piece.kind == kUnused) {
    refuse(file, "the piece ", id, " has the type ", piece.kind, ", which is not supported");
  }
  return {std::move(characters), piece.score, static_cast<TokenKind>(piece.kind)};
}

}  // namespace

SentencePieceModel SentencePieceModel::read(const std::filesystem::path& path) {
  const MappedFile file(path);
  limits::kSentencePieceBytes.check(file.bytes().size(), file.name());
  if (is_tiktoken_file(file.bytes())) {
    refuse(file.name(),
           "it is a tiktoken file, which lacks the pattern and the special tokens: put the "
           "model's tokenizer.json in its folder");
  }
  const ParsedModel parsed(file);
  require_supported(*parsed->training, *parsed->normalizing, file.name());
  limits::kTokens.check(parsed->n_pieces, file.name());
  SentencePieceModel model{.pieces = {},
                           .unigram = parsed->training->method == kByUnigram,
                           .byte_fallback = parsed->training->byte_fallback != 0,
                           .adds_space = parsed->normalizing->add_dummy_prefix != 0,
                           .first_token = parsed->training->bos_piece,
                           .last_token = parsed->training->eos_piece};
  for (size_t id = 0; id < parsed->n_pieces; ++id) {
    model.pieces.push_back(checked_piece(*parsed->pieces[id], id, file.name()));
  }
  if (std::ranges::count(model.pieces, kUnknown, &Piece::kind) != 1) {
    refuse(file.name(), "it is damaged: a model has exactly one piece for what is unknown");
  }
  return model;
}

}  // namespace tenon::models
