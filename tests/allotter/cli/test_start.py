import subprocess
import sys

import pytest

from tests.pipeline.replay.logs import quota_only, submit, write

SCRIPT = """
import atexit, sys
atexit.register(lambda: print(*sys.modules))
from allotter.cli import main
main()
"""


@pytest.mark.parametrize("arguments", [["check", "config.yaml"], ["replay", "log"]])
def test_offline_commands_load_nothing_that_only_the_bus_needs(tmp_path, arguments):
    (tmp_path / "config.yaml").write_text("placement: none")
    write(tmp_path / "log", quota_only(1), submit("w"))
    printed = subprocess.check_output([sys.executable, "-c", SCRIPT, *arguments], cwd=tmp_path, text=True)
    loaded = set(printed.splitlines()[-1].split())
    assert f"allotter.cli.{arguments[0]}" in loaded
    assert not loaded & {"pydantic", "aiokafka", "faust", "agents.settings"}


def test_a_misspelt_command_is_still_compared_with_the_others(cli):
    result = cli("chekc")
    assert result.status == 2
    assert "'check'" in result.err
