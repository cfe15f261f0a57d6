"""One file as numbered lines."""

import os
import stat
from codecs import BOM_UTF8, BOM_UTF16_BE, BOM_UTF16_LE
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain
from pathlib import Path
from typing import BinaryIO, Final

from pipeline.files import STANDARD_STREAM, input_name, open_input
from pipeline.replay.problems import Problems
from topics.errors import InputError

MAX_LINE_BYTES: Final = 8 * 2**20  # a Kafka record of events, escaped as kcat prints it


def check_one_standard_input(paths: Iterable[str | Path]) -> None:
    if list(map(str, paths)).count(STANDARD_STREAM) > 1:
        raise InputError("standard input (-) can be read only once")


class LineFile:
    """Open from its creation until its lines run out. Empty lines are left out."""

    def __init__(self, path: str | Path, problems: Problems) -> None:
        self.name = input_name(path)
        self.limit = MAX_LINE_BYTES
        self.size: int | None = None
        """In bytes on disk. A pipe has none."""
        self._problems = problems
        self._stream: BinaryIO | None = None
        self._rest = self._read(path)
        self.first = next(self._rest, None)

    def __iter__(self) -> Iterator[tuple[int, bytes]]:
        return chain([self.first] if self.first else [], self._rest)

    def position(self) -> int:
        """How much of `size` has been read."""
        if self._stream is None or self.size is None:
            return self.size or 0
        return os.lseek(self._stream.fileno(), 0, os.SEEK_CUR)

    def _read(self, path: str | Path) -> Iterator[tuple[int, bytes]]:
        with open_input(path) as stream:
            if str(path) != STANDARD_STREAM and stat.S_ISREG((status := Path(path).stat()).st_mode):
                self.size = status.st_size
            self._stream = stream
            number = 0
            while line := stream.readline(self.limit + 1):
                number += 1
                if number == 1 and line.startswith((BOM_UTF16_LE, BOM_UTF16_BE)):
                    raise InputError(f"{self.name}: this is UTF-16; save it as UTF-8")
                if len(line) > self.limit:
                    self._problems.bad_line(self.name, number, f"the line is longer than {self.limit} bytes")
                    _skip_rest_of(line, stream)
                elif line := line.removeprefix(BOM_UTF8).strip():  # joined files have marks further in
                    yield number, line
            self._stream = None


def _skip_rest_of(start: bytes, stream: BinaryIO) -> None:
    for piece in chain([start], iter(partial(stream.readline, 2**16), b"")):
        if piece.endswith(b"\n"):
            return
