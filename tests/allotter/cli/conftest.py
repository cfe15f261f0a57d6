"""Running the command line in this process, which is much quicker than starting another."""

import sys
from typing import NamedTuple

import pytest

from allotter.cli import main


class Result(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def cli(capfd, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["allotter", *map(str, arguments)])
        with pytest.raises(SystemExit) as exited:
            main()
        return Result(exited.value.code, *capfd.readouterr())

    return run
