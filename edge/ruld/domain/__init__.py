"""The words that every stage shares: readings, events, channels and estimates."""
