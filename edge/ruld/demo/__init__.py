"""The demo, and the live table that `ruld watch` shares with it."""
