"""An input file as text that can be read more than once."""

import io
import json
import re
import shutil
from codecs import BOM_UTF16_BE, BOM_UTF16_LE, lookup
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Final, TextIO

from pipeline.files import STANDARD_STREAM, input_name, open_input
from topics.errors import InputError

MAX_LINE: Final = 2**20
MAX_DOCUMENT: Final = 2**30
BEGINNING: Final = 2**16
"""As much of a file as is looked at to tell its format."""
_BETWEEN_VALUES: Final = re.compile(r"[\s\ufeff]*")


class TextFile:
    def __init__(self, path: str | Path, encoding: str, cleanup: ExitStack) -> None:
        self.name = input_name(path)
        self._path = Path(path)
        self._encoding = encoding
        if str(path) == STANDARD_STREAM or not self._path.is_file():  # a pipe can be read only once
            self._path = Path(cleanup.enter_context(TemporaryDirectory())) / "input"
            with open_input(path) as stream, self._path.open("wb") as copy:
                shutil.copyfileobj(stream, copy)

    @contextmanager
    def _open(self, errors: str = "strict") -> Iterator[TextIO]:
        with open_input(self._path) as stream:
            try:
                yield io.TextIOWrapper(stream, self._encoding, errors)
            except UnicodeError:
                raise InputError(
                    f"{self.name}: this is not {self._encoding} text; save it as such, "
                    "or give its --encoding, such as utf-16 or cp1252"
                ) from None

    def raw(self, most: int = MAX_DOCUMENT) -> bytes:
        with open_input(self._path) as stream:
            return stream.read(most)

    def first_character(self) -> str:
        with self._open("replace") as stream:
            return stream.read(BEGINNING).lstrip("\ufeff \t\n")[:1]

    def text(self) -> str:
        with self._open() as stream:
            text = stream.read(MAX_DOCUMENT + 1)
        if len(text) > MAX_DOCUMENT:
            raise InputError(f"{self.name}: the file has over {MAX_DOCUMENT} characters")
        return text.removeprefix("\ufeff")

    def lines(self, errors: str = "strict") -> Iterator[str]:
        if lookup(self._encoding).name == "utf-8" and self.raw(2) in (BOM_UTF16_LE, BOM_UTF16_BE):
            errors = "strict"  # leniency is for stray bytes, and would hide that no line can be read
        with self._open(errors) as stream:
            while line := stream.readline(MAX_LINE + 1):
                if len(line) > MAX_LINE:
                    raise InputError(f"{self.name}: a line has over {MAX_LINE} characters")
                yield line.removeprefix("\ufeff")  # joined files have marks further in

    def json_values(self) -> Iterator[tuple[int, Any]]:
        """Values that follow each other, each with its line. Only one is in memory at a time."""
        decode = json.JSONDecoder(object_pairs_hook=_without_repeats).raw_decode
        with self._open() as stream:
            text, start, line, at_end = "", 0, 1, False
            while True:
                gap = _BETWEEN_VALUES.match(text, start)
                assert gap is not None
                line, start = line + gap[0].count("\n"), gap.end()
                if at_end and start == len(text):
                    return
                try:
                    value, end = decode(text, start)
                except json.JSONDecodeError as error:
                    # No token spans lines, so a fault before the last line is not for want of more text.
                    if at_end or "\n" in text[error.pos :]:
                        line += text.count("\n", start, error.pos)
                        raise InputError(f"{self.name}:{line}: this is not JSON: {error.msg}") from None
                    if len(text) - start > MAX_DOCUMENT:
                        raise InputError(f"{self.name}:{line}: over {MAX_DOCUMENT} characters") from None
                    more = stream.read(max(2**18, 3 * (len(text) - start)))
                    text, start, at_end = text[start:] + more, 0, not more
                except RecursionError:
                    raise InputError(f"{self.name}:{line}: this is nested too deeply") from None
                except ValueError as error:
                    raise InputError(f"{self.name}:{line}: {error}") from None
                else:
                    yield line, value
                    line, start = line + text.count("\n", start, end), end


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields = dict(pairs)
    if len(fields) < len(pairs):
        repeated = Counter(key for key, _ in pairs).most_common(1)[0][0]
        raise InputError(f"the key {repeated!r:.60} is repeated")
    return fields
