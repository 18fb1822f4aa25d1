"""Try to break a radius by simulation."""

from certest.inverse.audit.laws import allowed_laws, simulate
from certest.inverse.audit.report import AuditReport, AuditRow, audit

__all__ = ["AuditReport", "AuditRow", "allowed_laws", "audit", "simulate"]
