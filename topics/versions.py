"""What stored data is stamped with."""

from typing import Final

RELEASE: Final = "0.1.0"

FORMAT: Final = 1
"""The layout of journals, state rows, checkpoints, exports and configuration."""
