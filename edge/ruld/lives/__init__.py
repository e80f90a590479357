"""The rules that sort an engine's readings and events into lives. No I/O."""
