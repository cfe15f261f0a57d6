"""Turns the traces, exports and logs of other schedulers into a log of events."""
