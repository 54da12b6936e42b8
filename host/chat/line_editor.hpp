// Reads a chat's turns at a terminal.
#pragma once

#include <memory>
#include <optional>
#include <string>

struct editline;
struct historyW;

namespace tenon::host {

/// It draws on standard error. Enter sends a turn. Alt-Enter, or a backslash before Enter, starts
/// another line of it, and pasted text keeps its lines.
class LineEditor {
 public:
  LineEditor();

  /// Nothing after Ctrl-D. Ctrl-C gives an empty turn.
  std::optional<std::string> read_turn();

 private:
  std::shared_ptr<historyW> history_;
  std::shared_ptr<editline> editor_;
};

}  // namespace tenon::host
