"""Reads prompt files and reply logs as people save them: text, JSON, JSON lines and CSV."""

import csv
import io
import json
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Any, Literal, NamedTuple, TextIO

from duc_guard.errors import UserError
from duc_guard.text.prompts import Prompt
from duc_guard.text.records import PROMPT_FIELDS, REPLY_FIELDS, prompt_in, replies_in

Format = Literal["text", "json", "csv"]

MAX_PROMPT_FILE_BYTES = 64_000_000
MAX_PROMPTS = 100_000
MAX_PROMPT_CHARACTERS = 100_000
MAX_RECORD_CHARACTERS = 16_000_000
PIECE_CHARACTERS = 500_000

_FORMATS: dict[str, Format] = {
    ".txt": "text", ".md": "text", ".json": "json", ".jsonl": "json", ".ndjson": "json",
    ".csv": "csv", ".tsv": "csv",
}  # fmt: skip
_JSON_START = re.compile(r'\s*(?:\[\s*)?\{\s*"')
_JSON_GAP = re.compile(r"[\s,]*")
_DECODER = json.JSONDecoder()
_HEADER_WITHIN_LINES = 10


class Reply(NamedTuple):
    """`pieces` join to the text. Those of a plain text file can be read once, before the next reply."""

    line: int
    pieces: Iterable[str]


def read_prompts(path: str | Path) -> list[Prompt]:
    """The prompts in a text file (one a line), in JSON records or in a CSV column."""
    path = Path(path)
    if path.is_file() and path.stat().st_size > MAX_PROMPT_FILE_BYTES:
        raise UserError(f"{path}: a prompts file holds at most {MAX_PROMPT_FILE_BYTES // 10**6} MB")
    prompts: list[Prompt] = []
    with _opened(path) as source:
        records: Iterator[Any]
        match source.format():
            case "text":
                records = (line.strip() for line in source.lines() if line.strip())
            case "json":
                records = _json_records(source)
            case "csv":
                records = _csv_cells(source, PROMPT_FIELDS)
        for record in records:
            prompt = prompt_in(record)
            length = sum(len(turn["content"]) for turn in prompt.messages or [{"content": prompt.text}])
            if length > MAX_PROMPT_CHARACTERS:
                raise UserError(f"a prompt holds at most {MAX_PROMPT_CHARACTERS:,} characters")
            if len(prompts) == MAX_PROMPTS:
                raise UserError(f"a file holds at most {MAX_PROMPTS:,} prompts")
            prompts.append(prompt)
    if not prompts:
        raise UserError(f"{path}: holds no prompts")
    return prompts


def read_replies(path: str | Path, field: str | None = None, format: Format | None = None) -> Iterator[Reply]:
    """Streams the replies in a file, or on standard input for "-". Plain text is one reply."""
    with _opened(Path(path)) as source:
        match format or source.format():
            case "text":
                if field:
                    raise UserError("--field needs JSON or CSV, and this reads as plain text; set --format")
                yield Reply(1, source.pieces())
            case "json":
                for record in _json_records(source):
                    for text in replies_in(record, field):
                        yield Reply(source.line, _pieces(text))
            case "csv":
                for text in _csv_cells(source, (field,) if field else REPLY_FIELDS):
                    yield Reply(source.line, _pieces(text))


def _pieces(text: str) -> list[str]:
    return [text[at : at + PIECE_CHARACTERS] for at in range(0, len(text), PIECE_CHARACTERS)]


class _Source:
    """An open file. `line` is where the current record starts."""

    def __init__(self, path: Path, file: TextIO) -> None:
        self.path = path
        self.file = file
        self.line = 1
        self.head = file.read(4096)

    def format(self) -> Format:
        return _FORMATS.get(self.path.suffix.lower()) or ("json" if _JSON_START.match(self.head) else "text")

    def pieces(self) -> Iterator[str]:
        piece = self.head + self.file.read(PIECE_CHARACTERS - len(self.head))
        while piece:
            try:
                yield self._checked(piece)
            except UserError as error:
                raise UserError(f"{self.path}: {error}") from None
            piece = self.file.read(PIECE_CHARACTERS)

    def lines(self) -> Iterator[str]:
        rest = iter(lambda: self.file.readline(MAX_RECORD_CHARACTERS + 1), "")
        for self.line, line in enumerate(chain(io.StringIO(self.head + next(rest, ""), newline=""), rest), 1):  # noqa: B020
            if len(line) > MAX_RECORD_CHARACTERS:
                raise UserError(f"a line holds at most {MAX_RECORD_CHARACTERS:,} characters")
            yield self._checked(line)

    @staticmethod
    def _checked(text: str) -> str:
        if "\0" in text:
            raise UserError("not UTF-8 text, or holds a NUL byte; save the file as plain UTF-8")
        if not text.isascii() and re.search("[\udc80-\udcff]", text):
            raise UserError("not UTF-8 text; save the file as UTF-8")
        return text


@contextmanager
def _opened(path: Path) -> Iterator[_Source]:
    """Adds the file and line to every complaint about its content."""
    target = sys.stdin.fileno() if str(path) == "-" else path
    try:
        with open(
            target, encoding="utf-8-sig", errors="surrogateescape", newline="", closefd=target is path
        ) as file:
            source = _Source(path, file)
            yield source
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}") from None
    except (UserError, csv.Error, RecursionError) as error:
        raise UserError(f"{path}, line {source.line}: {error}") from None


def _json_records(source: _Source) -> Iterator[Any]:
    """One value a line, or else values spread over lines. A top-level array is a series of records."""
    lines = source.lines()
    for line in lines:
        if line.isspace():
            continue
        try:
            value = json.loads(line)
        except (ValueError, RecursionError) as error:
            # A value that is sound up to the end of its line may go on in the next.
            if getattr(error, "pos", 0) < len(line):
                raise _invalid_json(error) from None
            yield from _json_document(source, chain([line], lines))
        else:
            yield from value if _is_series(value) else [value]


def _invalid_json(error: Exception) -> UserError:
    return UserError(f"not valid JSON: {getattr(error, 'msg', 'too deep or too long').removesuffix(' at')}")


def _is_series(value: Any) -> bool:
    """Whether it is an array of records, rather than the messages of one chat."""
    return isinstance(value, list) and not any(
        isinstance(item, dict) and "role" in item for item in value[:1]
    )


def _json_document(source: _Source, lines: Iterator[str]) -> Iterator[Any]:
    first_line = source.line
    buffer = io.StringIO()
    for line in lines:
        buffer.write(line)
        if buffer.tell() > MAX_RECORD_CHARACTERS:
            source.line = first_line
            raise UserError(
                f"JSON that spans lines holds at most {MAX_RECORD_CHARACTERS:,} characters; use JSONL"
            )
    text = buffer.getvalue()
    source.line = first_line
    counted = 0

    def value_after(offset: int) -> tuple[Any, int]:
        nonlocal counted
        start = offset + len(_JSON_GAP.match(text, offset)[0])  # type: ignore[index]
        source.line += text.count("\n", counted, start)
        counted = start
        try:
            return _DECODER.raw_decode(text, start)
        except (ValueError, RecursionError) as error:
            begun = source.line
            source.line += text.count("\n", start, min(getattr(error, "pos", start), length))
            # A JSONL line that is cut short shows its fault only on the next one.
            origin = f", in the value that begins on line {begun}" if begun < source.line else ""
            raise UserError(f"{_invalid_json(error)}{origin}") from None

    end, length = 0, len(text.rstrip())
    while end < length:
        value, end = value_after(end)
        if not _is_series(value):
            yield value
            continue
        inner = counted + 1
        for _ in value:  # Walk the array again, to know each record's line.
            record, inner = value_after(inner)
            yield record


def _csv_cells(source: _Source, names: tuple[str, ...]) -> Iterator[str]:
    """The non-blank cells of the first column that has one of the names."""
    csv.field_size_limit(MAX_RECORD_CHARACTERS)
    lines = source.lines()
    delimiter, column, width = _csv_header(source, lines, names)
    rows = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    first_line = source.line + 1
    while True:
        row_line = first_line + rows.line_num
        try:
            row = next(rows, None)
        except csv.Error as error:
            source.line = row_line
            raise UserError(f"a quoted cell is not closed properly: {error}") from None
        if row is None:
            return
        source.line = row_line
        if any(cell.strip() for cell in row[width:]):
            raise UserError(
                f"{len(row)} cells under a header of {width}; quote cells that hold {delimiter!r}"
            )
        if len(row) > column and row[column].strip():
            yield row[column]


def _csv_header(source: _Source, lines: Iterator[str], names: tuple[str, ...]) -> tuple[str, int, int]:
    """(delimiter, column, width), from the first line that names a wanted column."""
    for _, line in zip(range(_HEADER_WITHIN_LINES), lines, strict=False):
        for delimiter in "\t,;|" if source.path.suffix.lower() == ".tsv" else ",;\t|":
            row = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
            header = [cell.strip().lower() for cell in row]
            for name in names:
                if name.lower() in header:
                    return delimiter, header.index(name.lower()), len(header)
    source.line = 1
    raise UserError(f"no header with a column named {' or '.join(names)}")
