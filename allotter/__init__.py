"""The public API. Each name is imported when it is first used, so that the command line starts fast."""

from importlib import import_module
from typing import TYPE_CHECKING

from topics.versions import RELEASE as __version__  # noqa: F401

if TYPE_CHECKING:
    from topics.errors import InputError as InputError

# A public name is listed twice: above for type checkers, and here under its module.
_NAMES = {
    "topics.errors": "InputError",
}
_MODULES = {name: module for module, names in _NAMES.items() for name in names.split()}

if not TYPE_CHECKING:  # type checkers would take any misspelt name as valid
    __all__ = sorted(_MODULES)

    def __getattr__(name):
        if name not in _MODULES:
            raise AttributeError(f"module 'allotter' has no attribute {name!r}")
        globals()[name] = value = getattr(import_module(_MODULES[name]), name)
        return value

    def __dir__():
        return __all__
