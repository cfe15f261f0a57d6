"""Checking decisions against events.

Nothing here imports the core, and its sums and rules are written a second time on purpose: a fault in shared
code would pass its own check.
"""

from pipeline.audit.auditor import audit, audit_steps
from pipeline.audit.findings import AuditReport, Finding

__all__ = ["AuditReport", "Finding", "audit", "audit_steps"]
