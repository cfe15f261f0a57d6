"""Binding tasks to nodes and devices."""
