"""More lives from the recorded ones."""
