"""What a planner is told: one view of what is committed, for the page, the API, the terminal and metrics."""
