"""The stages joined, for many engines. No I/O."""
