"""Each engine's log, its corrections, and the lives that follow from it. It knows no model."""
