"""Jars, resolved once with Maven into the user's cache."""

import fcntl
import hashlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

_COPY_JARS = "org.apache.maven.plugins:maven-dependency-plugin:3.6.1:copy-dependencies"


class SetupError(RuntimeError):
    """A Java program could not be fetched or started."""


def program(name: str) -> str:
    if path := shutil.which(name):
        return path
    raise SetupError(f"`{name}` is not on PATH; this needs Java 17 or later, and Maven")


def kafka_jars() -> Path:
    return maven_jars("kafka", Path(__file__).with_name("pom.xml"))


def maven_jars(name: str, pom: Path) -> Path:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "allotter"
    jars = cache / f"{name}-{hashlib.sha256(pom.read_bytes()).hexdigest()[:12]}"
    cache.mkdir(parents=True, exist_ok=True)
    with (cache / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not jars.is_dir():
            _download(name, pom, jars)
    return jars


def _download(name: str, pom: Path, jars: Path) -> None:
    print(f"Fetching {name} into {jars}", file=sys.stderr)
    partial = jars.with_suffix(".partial")
    shutil.rmtree(partial, ignore_errors=True)
    command = [program("mvn"), "-B", "-q", "-f", str(pom), _COPY_JARS, f"-DoutputDirectory={partial}"]
    result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode:
        raise SetupError(f"Maven could not fetch {name}:\n{result.stdout[-2000:]}{result.stderr[-2000:]}")
    partial.rename(jars)
