"""YARN's capacity-scheduler.xml."""

from pipeline.formats.yarn.translation import translate

__all__ = ["translate"]
