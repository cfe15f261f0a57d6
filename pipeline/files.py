"""Opening the files that users name. `-` is a standard stream, and a name ending in .gz is compressed."""

import gzip
import io
import shutil
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, Final, cast
from uuid import uuid4

from topics.errors import InputError

STANDARD_STREAM: Final = "-"
_GZIP_MAGIC: Final = b"\x1f\x8b"


def input_name(path: str | Path) -> str:
    """As messages call it."""
    return "<stdin>" if str(path) == STANDARD_STREAM else str(path)


@contextmanager
def open_input(path: str | Path) -> Iterator[BinaryIO]:
    if str(path) == STANDARD_STREAM:
        yield _unless_gzip(cast(io.BufferedReader, sys.stdin.buffer), path)
    elif _is_compressed(path):
        try:
            # GzipFile's own readline is several times slower.
            with io.BufferedReader(gzip.GzipFile(path)) as stream:
                yield _unless_gzip(stream, path)
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise InputError(f"{path}: cannot be decompressed: {error}") from None
    else:
        with Path(path).open("rb") as stream:
            yield _unless_gzip(stream, path)


def read_input(path: str | Path, most: int, too_large: str) -> bytes:
    """All of it, unless it has over `most` bytes."""
    with open_input(path) as stream:
        content = stream.read(most + 1)
    if len(content) > most:
        raise InputError(f"{path}: {too_large}")
    return content


@contextmanager
def atomic_output(path: str | Path) -> Iterator[BinaryIO]:
    """The file appears, or replaces the old one, only if the block ends without an error."""
    if str(path) == STANDARD_STREAM:
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
    elif _is_compressed(path):
        with _replacing(Path(path)) as raw, gzip.GzipFile("", "wb", 6, raw, mtime=0) as stream:
            yield cast(BinaryIO, stream)
    else:
        with _replacing(Path(path)) as raw:
            yield raw


def _is_compressed(path: str | Path) -> bool:
    return Path(path).suffix.lower() == ".gz"


def _unless_gzip(stream: "io.BufferedReader[Any]", path: str | Path) -> BinaryIO:
    """Whatever reads it next would blame the encoding."""
    if stream.peek(len(_GZIP_MAGIC)).startswith(_GZIP_MAGIC):
        raise InputError(f"{input_name(path)}: this is compressed; pipe it through zcat, or name it *.gz")
    return stream


@contextmanager
def _replacing(path: Path) -> Iterator[BinaryIO]:
    if path.exists() and not path.is_file():  # a device or pipe must not be renamed over
        with path.open("wb") as stream:
            yield stream
        return
    target = path.resolve()
    draft = target.with_name(f".allotter-{uuid4().hex}.tmp")
    try:
        stream = draft.open("xb")
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    try:
        with stream:
            if target.exists():
                shutil.copymode(target, draft)
            yield stream
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
