"""The fleet in a terminal: live from a broker, or from the journal."""
