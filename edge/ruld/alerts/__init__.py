"""The rules that turn estimates into alerts. No I/O."""
