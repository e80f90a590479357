"""Learns each machine's normal from healthy history. It needs only numpy, so a gateway can run it."""
