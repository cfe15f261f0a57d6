"""With COMPILE_CORE=1 the core is compiled by mypyc. That takes minutes, so it is not the default."""

import os
from pathlib import Path

from setuptools import setup

extensions = []
if os.environ.get("COMPILE_CORE") == "1":
    from mypyc.build import mypycify

    # msgspec builds its structs from annotations that compiling would erase.
    sources = sorted(Path("pipeline/core").rglob("[!_]*.py"))
    modules = [str(path) for path in sources if "from msgspec import Struct" not in path.read_text()]
    level = os.environ.get("MYPYC_OPT_LEVEL", "2")
    extensions = mypycify(modules, opt_level=level, debug_level="0", group_name="pipeline.core.compiled")

setup(ext_modules=extensions)
