"""What healthy engines look like, and the bundle that needs nothing more."""
