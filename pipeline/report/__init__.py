"""A replay as people read it: tables for the terminal, and one HTML page."""
