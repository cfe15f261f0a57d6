"""Every workaround for Faust 0.15.3 and aiokafka 0.14.0, and the only code that touches their private parts.

Each has a test that shows the need, which fails once a newer library makes it needless.
"""
