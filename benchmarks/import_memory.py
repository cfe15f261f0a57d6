"""Peak memory of `allotter import` on a shuffled trace, and on one ten times as long at the same load."""

import os
import random
import subprocess
import sys
from datetime import datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

JOBS = 82_247  # as many as the Philly trace has
COMMAND = [sys.executable, "-c", "from allotter.cli import main; main()", "import", "philly"]


def peak_memory(jobs: int, folder: Path) -> int:
    draw = random.Random(1)
    with (folder / "trace.csv").open("w") as trace:
        print("timestamp,duration,num_gpus,cluster", file=trace)
        for _ in range(jobs):
            time = datetime(2025, 1, 1) + timedelta(seconds=draw.randrange(jobs * 120))
            print(
                time, draw.randint(1, 20_000), 2 ** draw.randrange(4), draw.randrange(15), sep=",", file=trace
            )
    arguments = [str(folder / "trace.csv"), "--quota", "80%", "--out", str(folder / "log.jsonl")]
    _, status, usage = os.wait4(subprocess.Popen([*COMMAND, *arguments], stderr=subprocess.DEVNULL).pid, 0)
    if status:
        sys.exit("the import failed")
    return usage.ru_maxrss


def main() -> None:
    with TemporaryDirectory() as folder:
        short, long = (peak_memory(jobs, Path(folder)) for jobs in (JOBS, 10 * JOBS))
    print(f"ten times the rows take {long / short:.2f} times the memory")


if __name__ == "__main__":
    main()
