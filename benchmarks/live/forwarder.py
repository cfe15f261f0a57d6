"""A stock Faust agent that only forwards: `python -m benchmarks.live.forwarder BROKER SOURCE TARGET`."""

import sys
from collections.abc import AsyncIterator

import faust


def main(broker: str, source: str, target: str) -> None:
    app = faust.App(
        f"{source}-forwarder", broker=f"kafka://{broker}", web_enabled=False, value_serializer="raw"
    )
    output = app.topic(target)

    @app.agent(app.topic(source))  # type: ignore[arg-type]
    async def forward(values: AsyncIterator[bytes]) -> None:
        async for value in values:
            await output.send(value=value)

    faust.Worker(app, loglevel="warning", quiet=True).execute_from_commandline()


if __name__ == "__main__":
    main(*sys.argv[1:])
