"""Tools for working on allotter. They are not part of the wheel."""
