"""Matching tasks to allocated containers."""
