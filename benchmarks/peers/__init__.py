"""The real Fenzo and Tez, each driven by a Java program of this folder."""

import subprocess
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryFile
from typing import Final

from benchmarks.session import expect
from devtools.jars import SetupError, maven_jars, program

_FOLDER: Final = Path(__file__).parent


@contextmanager
def peer(name: str, work: int, *arguments: object, warm_ups: int) -> Iterator[Callable[[], float]]:
    """Gives a function that runs one round in a warm JVM, and returns its seconds.

    For each byte that it reads, a program runs a round and prints its nanoseconds and the work that it did.
    """
    jars = maven_jars("peers", _FOLDER / "pom.xml")
    java = [program("java"), "-Xms2g", "-Xmx2g", "-XX:+UseParallelGC", "-cp", jars / "*"]
    command = [str(word) for word in (*java, _FOLDER / f"{name}.java", work, *arguments)]
    with (
        TemporaryFile("w+") as errors,
        subprocess.Popen(
            command, bufsize=0, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=errors
        ) as jvm,
    ):

        def one_round() -> float:
            assert jvm.stdin is not None and jvm.stdout is not None
            jvm.stdin.write(b"\n")
            answer = jvm.stdout.readline()
            if not answer:
                errors.seek(0)
                raise SetupError(f"{name} failed:\n{errors.read()[-3000:]}")
            nanoseconds, done = map(int, answer.split())
            expect(f"work done by {name}", done, work)
            return nanoseconds / 1e9

        for _ in range(warm_ups):
            one_round()
        yield one_round
