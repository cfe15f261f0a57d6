"""Kueue's manifests, v1beta1 and v1beta2."""

from pipeline.formats.kueue.reading import CONFIG_KINDS, is_configuration
from pipeline.formats.kueue.translation import translate

__all__ = ["CONFIG_KINDS", "is_configuration", "translate"]
