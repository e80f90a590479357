"""The checks behind `ruld doctor`. None takes the journal's lock, publishes, or uses the daemon's session."""
