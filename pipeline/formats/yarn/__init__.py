"""YARN's capacity-scheduler.xml."""

from pipeline.formats.yarn.properties import is_xml
from pipeline.formats.yarn.translation import translate

__all__ = ["is_xml", "translate"]
