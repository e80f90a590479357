"""`ruld train`: reads a history, and learns remaining life where it has failures, and else a normal."""
