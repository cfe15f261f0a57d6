"""Real workers on a real broker, under load from an independent client."""
