"""Lives as the trainer sees them, and their labels."""
