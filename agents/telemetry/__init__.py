"""Traces, metrics and logs, all derived from committed decisions."""

from agents.telemetry.logs import configure_logging
from agents.telemetry.metrics import Batch
from agents.telemetry.recorder import Telemetry
from agents.telemetry.settings import Bus

__all__ = ["Batch", "Bus", "Telemetry", "configure_logging"]
