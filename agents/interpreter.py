"""The interpreter settings that a worker runs under. Benchmarks use the same."""

import asyncio
import gc
import sys


def tune_interpreter() -> None:
    # Collecting after every 700 new objects would walk each batch many times over.
    gc.freeze()
    gc.set_threshold(20_000, 10, 10)
    # Faust fetches in a thread, which should not wait 5 ms for its turn while a batch is decided.
    sys.setswitchinterval(0.001)
    if sys.platform != "win32":
        import uvloop

        asyncio.set_event_loop_policy(uvloop.EventLoopPolicy())
