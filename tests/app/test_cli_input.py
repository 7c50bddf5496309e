"""Flags and text files, and the manual that describes them. None of this needs a forge."""

import codecs
import io
import re
import shlex
from datetime import UTC, datetime, timedelta
from pathlib import Path
from types import SimpleNamespace

import click
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from onceward import JournalError, UsageError
from onceward.cli import flags, program, texts
from onceward.operations.gate.limits import TEXT_BYTES_MAX
from onceward.terminal import Screen, Stream, visible

MANUAL = Path(__file__).parents[2] / "docs" / "commands.md"
COMMANDS = {
    " ".join(filter(None, (name, inner))): command
    for name, outer in program.program.commands.items()
    for inner, command in getattr(outer, "commands", {"": outer}).items()
}


@pytest.fixture
def read(tmp_path):
    def read(data):
        (tmp_path / "body.md").write_bytes(data)
        return texts.text(None, "body", None, str(tmp_path / "body.md"))

    return read


@pytest.mark.parametrize("mark", [b"", codecs.BOM_UTF8])
@pytest.mark.parametrize("text", ["", "Ünï\r\ncode \r\n\n", "a\rb", "é" * (TEXT_BYTES_MAX // 2)], ids=len)
def test_utf8_is_read_exactly_with_or_without_its_mark(read, mark, text):
    assert read(mark + text.encode()) == text


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"])
@pytest.mark.parametrize("text", ["Café\n", "One\nnaïve\n"])
def test_any_other_encoding_is_refused(read, encoding, text):
    with pytest.raises(UsageError, match="Save it as UTF-8"):
        read(text.encode(encoding))


def test_a_folder_is_no_text(tmp_path):
    with pytest.raises(UsageError, match="Is a directory"):
        texts.text(None, "note", None, str(tmp_path))


def test_reading_stops_just_past_the_limit_and_standard_input_serves_one_text(monkeypatch):
    stdin, console = io.BytesIO("€".encode() * TEXT_BYTES_MAX), SimpleNamespace(stdin_is_taken=False)
    monkeypatch.setattr("sys.stdin", SimpleNamespace(buffer=stdin))
    assert len(texts.text(console, "body", None, "-")) == stdin.tell() == TEXT_BYTES_MAX + 1
    with pytest.raises(click.UsageError, match="Only one"):
        texts.text(console, "note", "-", None)


def test_since_takes_an_age_a_date_or_a_time():
    before = datetime.now(UTC)
    assert before <= flags.moment("1.5h") + timedelta(minutes=90) <= datetime.now(UTC)
    assert flags.moment("2026-01-31T09:00+02:00") == datetime(2026, 1, 31, 7, tzinfo=UTC)
    assert flags.moment("2026-01-31") == datetime(2026, 1, 31).astimezone()


@pytest.mark.parametrize(
    "line",
    [
        "list --since yesterday",
        "list --since 99999999999d",
        "list --state done",
        "list --limit 0",
        "comment --pr 1.5",
        "comment --note a --note-file b",
        "pr --title T",
        "push --timeout 0",
        "push --timeout nan",
        "push --settle -1",
        "correct --relabel Status",
        "approve --yes",
        "serve --listen 8377",
        "serve --listen localhost:99999",
        "evidence run unit",
    ],
)
def test_a_bad_command_line_is_one_line_that_points_to_the_help(line, capsys):
    assert program.run(line.split()) == 2
    assert re.fullmatch(rf"error: .* See `onceward {line.split()[0]}.* --help`\.\n", capsys.readouterr().err)


def test_an_outcome_that_could_not_be_recorded_exits_5(monkeypatch, capsys):
    def fail(**_):
        raise JournalError("outcome_unrecorded", "The write may have landed.")

    monkeypatch.setattr(COMMANDS["push"], "callback", fail)
    assert program.run(["push", "--json"]) == 5
    assert "outcome_unrecorded" in capsys.readouterr().out


@settings(derandomize=True, database=None)
@given(st.text(st.characters(exclude_categories=())))
def test_visible_text_is_one_printable_line_that_loses_nothing(text):
    assert visible(text).isprintable()
    if "\\" not in text:
        assert visible(text).encode("latin-1", "backslashreplace").decode("unicode_escape") == text


def test_streamed_output_is_quoted_however_it_is_cut_up():
    written = io.TextIOWrapper(io.BytesIO(), "utf-8")
    stream = Stream(Screen(written))
    for piece in ("one\r", "\n\ntw", "o\x07"):
        stream.write(piece)
    stream.flush()
    assert written.buffer.getvalue().decode() == "  │ one\n  │ \n  │ two\\x07\n"


@pytest.mark.parametrize("name", COMMANDS)
def test_each_command_takes_json_and_has_examples_that_parse(name):
    command = COMMANDS[name]
    examples = re.findall(rf"^  onceward {name}(.*)", command.epilog, re.MULTILINE)
    assert examples
    for example in examples:
        command.make_context(name, ["--json", *shlex.split(example)])


@pytest.mark.parametrize("name", COMMANDS)
def test_the_manual_names_each_command_and_its_flags(name):
    manual = MANUAL.read_text()
    assert re.search(rf"`{name}[ `]", manual)
    options = {each for parameter in COMMANDS[name].params for each in parameter.opts if each.startswith("--")}
    assert options <= set(re.findall(r"--[a-z-]+", manual))


def test_the_manual_names_no_flag_that_does_not_exist():
    options = {each for command in COMMANDS.values() for parameter in command.params for each in parameter.opts}
    assert set(re.findall(r"--[a-z][a-z-]+", MANUAL.read_text())) <= options | {"--help", "--version"}
