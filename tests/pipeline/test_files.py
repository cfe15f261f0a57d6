import gzip
import os
import stat

import pytest

from pipeline.files import atomic_output, open_input
from topics.errors import InputError


@pytest.mark.parametrize("name", ["out.jsonl", "out.jsonl.gz", "OUT.GZ"])
def test_what_is_written_is_read_back(tmp_path, name):
    with atomic_output(tmp_path / name) as file:
        file.write(b"one\ntwo\n")
    with open_input(tmp_path / name) as file:
        assert list(file) == [b"one\n", b"two\n"]
    assert (tmp_path / name).read_bytes().startswith(b"\x1f\x8b") == name.lower().endswith(".gz")


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    target = tmp_path / "out"
    target.write_text("old")
    with pytest.raises(KeyboardInterrupt), atomic_output(target) as file:
        file.write(b"half")
        raise KeyboardInterrupt
    assert target.read_text() == "old"
    assert list(tmp_path.iterdir()) == [target]


def test_a_link_and_the_permissions_survive(tmp_path):
    target, link = tmp_path / "private", tmp_path / "link"
    target.touch(0o600)
    link.symlink_to(target)
    with atomic_output(link) as file:
        file.write(b"new")
    assert link.is_symlink()
    assert (target.read_text(), stat.S_IMODE(target.stat().st_mode)) == ("new", 0o600)


def test_a_pipe_is_written_to_and_not_replaced(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    reader = os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)
    with atomic_output(pipe) as file:
        file.write(b"through")
    assert os.read(reader, 100) == b"through"
    assert pipe.is_fifo()
    os.close(reader)


def test_a_missing_folder_is_reported_under_the_given_name(tmp_path):
    with pytest.raises(FileNotFoundError) as error, atomic_output(tmp_path / "missing" / "out"):
        pass
    assert error.value.filename == str(tmp_path / "missing" / "out")


@pytest.mark.parametrize("content", [b"plain text", gzip.compress(b"x" * 1000, mtime=0)[:-12]])
def test_a_broken_archive_is_named(tmp_path, content):
    (path := tmp_path / "log.gz").write_bytes(content)
    with pytest.raises(InputError, match=r"log\.gz: cannot be decompressed"), open_input(path) as file:
        file.read()


def test_an_archive_under_another_name_is_called_compressed(tmp_path):
    (path := tmp_path / "log").write_bytes(gzip.compress(b"one"))
    with pytest.raises(InputError, match="log: this is compressed"), open_input(path):
        pass


def test_an_archive_within_an_archive_is_called_compressed(tmp_path):
    path = tmp_path / "log.gz"
    path.write_bytes(gzip.compress(gzip.compress(b"{}")))
    with pytest.raises(InputError, match=r"log\.gz: this is compressed"), open_input(path):
        pass
