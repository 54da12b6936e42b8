"""`tenon run`: where its prompt comes from, what it prints, and its chat at a terminal."""

import fcntl
import json
import os
import pty
import select
import signal
import subprocess
import time
from pathlib import Path

import pytest
from programs import TENON, as_json, output, refusal, run

TEMPLATE = "{% for m in messages %}{{ m.role }}: {{ m.content }}\n{% endfor %}{{ mood }}assistant:"


@pytest.fixture
def chat(llama, tmp_path):
    """The start of a command that chats. The model never ends an answer by itself."""
    (tmp_path / "chat.jinja").write_text(TEMPLATE)
    template = ("--chat-template", tmp_path / "chat.jinja")
    never = [f"--logit-bias={token}=-100" for token in range(3)]
    return ("run", llama.gguf, *template, *never, "--device", "cpu")


def said(*words, **options):
    """What identifies a prompt: its length, and the first token's probability."""
    answer = as_json(*words, "-n", 1, "--logprobs", 0, **options)
    return answer["prompt_tokens"], pytest.approx(answer["logprobs"][0]["logprob"], abs=1e-4)


def test_piped_input_and_a_file_join_the_prompt(chat, tmp_path):
    expected = said(*chat, "Sum up\n\nthe first\nand the sécond")
    assert said(*chat, "Sum up", stdin="the first\nand the sécond\n") == expected
    assert said(*chat, "Sum up") != expected
    file = tmp_path / "prompt.txt"
    for encoding in ("utf-8", "utf-8-sig", "utf-16"):
        file.write_bytes("the first\r\nand the sécond\r\n".encode(encoding))
        assert said(*chat, "Sum up", "--file", file) == expected
    file.write_text("Sum up\n")
    assert said(*chat, "-f", file, stdin="the first\nand the sécond") == expected
    file.write_bytes(b"s\xe9cond")
    assert "not UTF-8" in refusal(*chat, "-f", file)
    assert "cannot read" in refusal(*chat, "-f", tmp_path / "missing")


def test_a_nul_is_part_of_a_message(chat):
    assert said(*chat, "", stdin="one\0two")[0] > said(*chat, "one")[0] + 1


def test_a_conversation_may_come_from_a_file(chat, tmp_path):
    system, user = {"role": "system", "content": "Be brief"}, {"role": "user", "content": "Hi"}
    expected = said(*chat, "Hi", "--system", "Be brief", "--argument", "mood=calm")
    assert expected != said(*chat, "Hi", "--system", "Be brief")
    file = tmp_path / "chat.json"
    for messages, prompt in (([system, user], ()), ([system], ("Hi",))):
        file.write_text(json.dumps({"messages": messages, "arguments": {"mood": "calm"}}))
        assert said(*chat, *prompt, "--chat", file) == expected
    file.write_text(json.dumps({"messages": [user], "temprature": 1}))
    assert 'no member "temprature"' in refusal(*chat, "--chat", file)
    file.write_text("[" * 100_000)
    assert "nested too deeply" in refusal(*chat, "--chat", file)


def test_piped_input_is_a_saved_conversations_last_turn(chat, tmp_path):
    file = tmp_path / "chat.json"
    file.write_text(json.dumps({"messages": [{"role": "system", "content": "Be brief"}]}))
    assert said(*chat, "--chat", file, stdin="Hi\n") == said(*chat, "Hi", "--system", "Be brief")


def test_input_that_an_option_reads_is_not_joined_to_the_prompt(chat, tmp_path):
    (tmp_path / "schema.json").write_text('{"type": "integer"}')
    words = [TENON, *chat, "Hi", "-n", "1", "--json", "--schema", "/dev/stdin"]
    with (tmp_path / "schema.json").open() as file:
        answer = json.loads(subprocess.check_output(words, stdin=file))
    assert answer["prompt_tokens"] == said(*chat, "Hi")[0]


def test_values_may_be_typed_as_people_know_them(chat):
    for python, in_json in (("False", "false"), ("True", "true"), ("None", "null")):
        template = ("--chat-template", "/dev/stdin")
        as_text = {"stdin": "{{ mood is string }} {{ mood }}"}
        words = (*chat[:2], *template, *chat[4:], "Hi", "--argument")
        assert said(*words, f"mood={python}", **as_text) == said(
            *words, f"mood={in_json}", **as_text
        )
    assert as_json(*chat, "Hi", "-n", 1, "--logit-bias", "9=+99.")["tokens"] == [9]
    assert as_json(*chat, "Hi", "-n", 1, "--logit-bias=9=99", "--logit-bias=9=-inf")["tokens"] != [
        9
    ]
    assert "must be a number" in refusal(*chat, "Hi", "--logit-bias", "9=much")


def test_a_value_that_says_nothing_is_not_passed_over(llama, tmp_path):
    for option in ("--schema", "--grammar", "--file", "--chat", "--chat-template"):
        done = run("run", llama.gguf, "Hi", "-n", 1, option, "")
        assert (done.returncode, f"{option}: it is empty" in done.stderr) == (2, True)
    (tmp_path / "prompt.txt").write_text("\n")
    assert "prompt.txt is empty" in refusal("run", llama.gguf, "-f", tmp_path / "prompt.txt")
    assert "temperature must be" in refusal("run", llama.gguf, "Hi", "--temperature", "nan")


def test_an_answer_says_why_it_ended(chat):
    whole = as_json(*chat, "Hi", "-n", 30)
    assert (whole["finish_reason"], len(whole["tokens"])) == ("length", 30)
    done = run(*chat, "Hi", "-n", 30)
    assert (done.stdout, "cut short by -n" in done.stderr) == (whole["text"] + "\n", True)
    stop = whole["text"][20:24]
    stopped = as_json(*chat, "Hi", "-n", 30, f"--stop={stop}")
    assert (stopped["finish_reason"], stopped["text"]) == ("stop", whole["text"].split(stop)[0])
    assert as_json(*chat, "Hi", "--context-length", 40)["finish_reason"] == "context"


def test_an_answer_follows_a_schema_a_regex_or_a_grammar(llama, tmp_path):
    (tmp_path / "schema.json").write_text('{"enum": [[1, 2]]}')
    (tmp_path / "rules.gbnf").write_text('root ::= "a" "b"{3}')

    def answer(*words):
        return output("run", llama.gguf, "Hi", "--temperature", 1, *words)

    assert json.loads(answer("--schema", tmp_path / "schema.json")) == [1, 2]
    assert json.loads(answer("--schema", '{"type": "boolean"}')) in (True, False)
    assert answer("--regex", "[0-9]{4}").strip().isdigit()
    assert answer("--grammar", tmp_path / "rules.gbnf") == "abbb\n"
    assert "not JSON" in refusal("run", llama.gguf, "Hi", "--schema", '{"type"}')


def test_a_chat_outlasts_its_context(chat):
    words = (*chat, "-n", 6, "--context-length", 128, "--system", "Be brief", "--json")
    done = run(*words, stdin="The next turn\n" * 12)
    answers = [json.loads(line) for line in done.stdout.splitlines()]
    assert [each["finish_reason"] for each in answers] == ["length"] * 12
    assert done.stderr.count("are dropped") == sum(a["dropped_messages"] > 0 for a in answers) > 1
    assert answers[1]["cached_tokens"] >= answers[0]["prompt_tokens"] - 1


class Terminal:
    def __init__(self, *words):
        self.keys, device = pty.openpty()
        self.process = subprocess.Popen(
            [str(word) for word in (TENON, *words)],
            stdin=device,
            stdout=subprocess.PIPE,
            stderr=device,
            env=os.environ | {"TERM": "xterm", "LC_ALL": "C"},
        )
        os.close(device)
        self.await_prompt()

    def await_prompt(self, prompt=b"\033[?2004h> "):
        shown = b""
        while prompt not in shown:
            assert select.select([self.keys], [], [], 60)[0], shown
            shown += os.read(self.keys, 4096)
        time.sleep(0.1)  # until the editor reads
        return shown.decode(errors="replace")

    def type(self, keys):
        os.write(self.keys, keys.encode())

    def turn(self, keys):
        self.type(keys)
        self.await_prompt()
        return json.loads(self.process.stdout.readline())


@pytest.fixture
def terminal():
    opened = []
    yield lambda *words: opened.append(Terminal(*words)) or opened[-1]
    for each in opened:
        each.process.kill()
        each.process.communicate()
        os.close(each.keys)


def test_a_turn_may_be_edited_and_have_several_lines(llama, terminal, tmp_path, monkeypatch):
    (tmp_path / "editrc").write_text("bind ^O ed-move-to-beg\n")
    monkeypatch.setenv("EDITRC", str(tmp_path / "editrc"))
    command = ("run", llama.gguf, "--device", "cpu", "--precision", "exact")
    chat = terminal(*command, "-n", 1, "--logprobs", 0, "--json")

    def typed(keys):
        answer = chat.turn(keys)
        return answer["prompt_tokens"], answer["logprobs"][0]["logprob"]

    expected = said(*command, "thé one\nthe other")
    assert typed("hé one\x1b\rthe othéé\x7f\x7fer\x01t\r") == expected
    assert typed("\x1b[200~thé one\r\nthe other\x1b[201~\r") == expected
    chat.type("thé one\\\r")
    chat.await_prompt(b"\033[?2004h  ")
    assert typed("the other\r") == expected
    assert typed("\x1b[A\r") == expected
    assert typed("ne\tthree\x1b[1;5Dtwo \x0fo\r") == said(*command, "one\ttwo three")
    chat.type("\x04")
    assert chat.process.wait(30) == 0


def test_ctrl_c_ends_the_answer_and_not_the_chat(chat, terminal):
    session = terminal(*chat, "--strategy", "naive")
    session.type("Hi\r")
    assert session.process.stdout.read(1)
    session.process.send_signal(signal.SIGINT)
    assert "interrupted]" in session.await_prompt()
    session.type("half a line")
    session.await_prompt(b"line")
    session.process.send_signal(signal.SIGINT)
    session.await_prompt()
    session.type("x1 " * 700 + "\r")
    assert "and the context holds 1024" in session.await_prompt()
    session.type("\x04")
    assert session.process.wait(30) == 0


def test_ctrl_c_may_come_while_the_output_waits_for_its_reader(chat, terminal):
    session = terminal(*chat, "--strategy", "naive")
    room = fcntl.fcntl(session.process.stdout, fcntl.F_GETPIPE_SZ)
    Path(f"/proc/{session.process.pid}/fd/1").write_bytes(bytes(room))
    session.type("Hi\r")
    time.sleep(1)
    session.process.send_signal(signal.SIGINT)
    time.sleep(0.1)
    session.process.stdout.read(room)
    assert "interrupted]" in session.await_prompt()


def test_an_answer_that_fails_does_not_end_the_chat(llama, terminal):
    banned = [f"--logit-bias={token}=-inf" for token in range(384)]
    session = terminal("run", llama.gguf, "--device", "cpu", *banned)
    session.type("Hi\r")
    assert "no token to pick" in session.await_prompt()
    session.type("\x04")
    assert session.process.wait(30) == 0
