#include "chat/line_editor.hpp"

#include <histedit.h>

#include <algorithm>
#include <clocale>
#include <cstdlib>
#include <iostream>

#include "chat/interrupts.hpp"

namespace tenon::host {
namespace {

constexpr int kRememberedTurns = 1000;
/// While asked to, a terminal puts these around what is pasted.
constexpr const char* kMarkPastes = "\033[?2004h";
constexpr const char* kStopMarkingPastes = "\033[?2004l";
constexpr const wchar_t* kPasteStart = L"\\e[200~";
constexpr std::wstring_view kPasteEnd = L"\033[201~";

unsigned char insert_line_break(EditLine* editor, wint_t /*key*/) {
  el_winsertstr(editor, L"\n");
  return CC_REFRESH;
}

unsigned char insert_paste(EditLine* editor, wint_t /*key*/) {
  std::wstring pasted;
  // The editor has the terminal exchange CR and LF, so a CRLF comes as LF and CR.
  for (wchar_t next = 0, last = 0; el_wgetc(editor, &next) == 1; last = next) {
    if (next != L'\r' || last != L'\n') {
      pasted += next == L'\r' ? L'\n' : next;
    }
    if (pasted.ends_with(kPasteEnd)) {
      pasted.resize(pasted.size() - kPasteEnd.size());
      break;
    }
  }
  el_winsertstr(editor, pasted.c_str());
  return CC_REFRESH;
}

std::string in_utf8(const std::wstring& wide) {
  std::string bytes(wide.size() * MB_CUR_MAX, '\0');
  bytes.resize(std::wcstombs(bytes.data(), wide.c_str(), bytes.size()));
  return bytes;
}

}  // namespace

LineEditor::LineEditor() {
  // Models read UTF-8, whatever the user's locale. A library that came with an install does not
  // know where the system keeps its descriptions of terminals.
  std::setlocale(LC_CTYPE, "C.UTF-8");
  setenv("TERMINFO_DIRS", "/etc/terminfo:/lib/terminfo:/usr/share/terminfo:", 0);
  history_ = {history_winit(), history_wend};
  editor_ = {el_init("tenon", stdin, stderr, stderr), el_end};
  if (!history_ || !editor_) {
    throw std::bad_alloc();
  }
  HistEventW event{};
  history_w(history_.get(), &event, H_SETSIZE, kRememberedTurns);
  EditLine* editor = editor_.get();
  el_wset(editor, EL_HIST, history_w, history_.get());
  el_wset(editor, EL_EDITOR, L"emacs");
  el_wset(editor, EL_SIGNAL, 1);
  el_wset(editor, EL_ADDFN, L"line-break", L"Start another line", insert_line_break);
  el_wset(editor, EL_ADDFN, L"paste", L"Take pasted text as it is", insert_paste);
  for (const auto& [key, action] : {std::pair(L"\\e\\r", L"line-break"),
                                    {L"\\e\\n", L"line-break"},
                                    {kPasteStart, L"paste"},
                                    {L"\\e[3~", L"ed-delete-next-char"},
                                    {L"\\e[1;5C", L"em-next-word"},
                                    {L"\\e[1;5D", L"ed-prev-word"},
                                    {L"\\e[1;3C", L"em-next-word"},
                                    {L"\\e[1;3D", L"ed-prev-word"},
                                    {L"^I", L"ed-insert"},
                                    {L"^W", L"ed-delete-prev-word"}}) {
    el_wset(editor, EL_BIND, key, action, nullptr);
  }
  el_source(editor, nullptr);
}

std::optional<std::string> LineEditor::read_turn() {
  const Interrupts interrupts;
  std::wstring turn;
  for (bool more = true; more;) {
    el_set(
        editor_.get(), EL_PROMPT,
        turn.empty() ? +[](EditLine*) { return "> "; } : +[](EditLine*) { return "  "; });
    std::cerr << kMarkPastes;
    int length = 0;
    const wchar_t* line = el_wgets(editor_.get(), &length);
    std::cerr << kStopMarkingPastes << (line == nullptr ? "\n" : "");
    if (line == nullptr) {
      return Interrupts::came() ? std::optional("") : std::nullopt;
    }
    turn.append(line, length);
    more = turn.ends_with(L"\\\n");
    if (more) {
      turn.erase(turn.size() - 2, 1);
    }
  }
  turn.erase(turn.find_last_not_of(L'\n') + 1);
  if (HistEventW event{}; !turn.empty()) {
    history_w(history_.get(), &event, H_ENTER, turn.c_str());
  }
  return in_utf8(turn);
}

}  // namespace tenon::host
