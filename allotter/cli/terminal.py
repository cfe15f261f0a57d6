"""Writing to people. Users' words stay text: never markup, and never a terminal's control codes."""

import sys
from typing import TYPE_CHECKING, Final

import msgspec

if TYPE_CHECKING:
    from rich.console import Console

_ESCAPES: Final = {code: f"\\x{code:02x}" for code in (*range(32), *range(127, 160)) if chr(code) != "\n"}
_UNWRAPPED: Final = 200


def printable(text: str) -> str:
    return text.translate(_ESCAPES)


def say(message: str) -> None:
    """One message on standard error, as it is and unwrapped."""
    print(printable(message), file=sys.stderr)


def print_json(answer: object) -> None:
    print(msgspec.json.format(msgspec.json.encode(answer)).decode())


def console(*, stderr: bool = False, soft_wrap: bool = False) -> "Console":
    """For tables. Strings are not read as markup; style them with `rich.text.Text`."""
    from rich.console import Console

    is_terminal = (sys.stderr if stderr else sys.stdout).isatty()
    width = None if is_terminal else _UNWRAPPED
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False, width=width, soft_wrap=soft_wrap)
