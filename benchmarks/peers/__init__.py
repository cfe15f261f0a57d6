"""The real Fenzo and Tez, each driven by a Java program of this folder."""

import subprocess
from pathlib import Path
from statistics import median
from typing import Final

from benchmarks.session import expect
from devtools.jars import SetupError, maven_jars, program

_FOLDER: Final = Path(__file__).parent


def peer_seconds(name: str, repeats: int, work: int, *arguments: object, warm_ups: int = 3) -> float:
    """The median round of a warm JVM. A program prints each round's nanoseconds and the work that it did."""
    jars = maven_jars("peers", _FOLDER / "pom.xml")
    command = [program("java"), "-Xms2g", "-Xmx2g", "-XX:+UseParallelGC", "-cp", jars / "*"]
    words = map(str, [*command, _FOLDER / f"{name}.java", warm_ups + repeats, work, *arguments])
    result = subprocess.run(list(words), capture_output=True, text=True)
    if result.returncode:
        raise SetupError(f"{name} failed:\n{result.stderr[-3000:]}")
    rounds = [tuple(map(int, line.split())) for line in result.stdout.splitlines()]
    expect(f"work done by {name}", [done for _, done in rounds], [work] * (warm_ups + repeats))
    return median(nanoseconds for nanoseconds, _ in rounds[warm_ups:]) / 1e9
