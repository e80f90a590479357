"""The running service: broker link, journal, metrics and the loop that joins them."""
