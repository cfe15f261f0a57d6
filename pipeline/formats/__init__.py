"""Configuration files of every format, translated at the edge into one plain `Config`."""

from pipeline.formats.loaded import LoadedConfig
from pipeline.formats.loading import load_config

__all__ = ["LoadedConfig", "load_config"]
