import os
import subprocess
import sys

import pytest

from tests.pipeline.replay.logs import quota_only, submit, write
from topics.versions import RELEASE

COMMAND = [sys.executable, "-m", "allotter"]


def test_the_version(cli):
    assert cli("--version") == (0, f"allotter {RELEASE}\n", "")


@pytest.mark.parametrize(
    "arguments", [["nonsense"], ["replay"], ["replay", "log", "--nonsense"], ["diff", "log"]]
)
def test_wrong_usage_exits_with_2(cli, arguments):
    assert cli(*arguments).status == 2


def test_a_missing_file_is_one_message(cli):
    assert cli("replay", "absent") == (1, "", "error: absent: No such file or directory\n")


@pytest.mark.parametrize("workloads", [1, 3000])
def test_a_closed_pipe_is_quiet(tmp_path, workloads):
    log = write(tmp_path / "log", quota_only(1), *(submit(f"w{index}") for index in range(workloads)))
    reader, writer = os.pipe()
    os.close(reader)
    run = subprocess.run([*COMMAND, "replay", log, "--out", "-"], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert run.stderr == b""


def test_starting_imports_nothing_heavy():
    script = "import sys, allotter.cli; allotter.cli.build_app(); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"faust", "aiokafka", "jinja2", "opentelemetry", "pipeline.core.scheduler"} & set(loaded)
