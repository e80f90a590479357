"""The commands that the trainer adds to `ruld`."""
