"""The parts of the publisher: what waits, in which order it goes, how fast, and what the broker refuses."""
