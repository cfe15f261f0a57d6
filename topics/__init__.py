"""The contracts: events, decisions, configuration, quantities and topic names."""
