"""Lives, regimes, screening, features, estimates and alerts: no I/O, clocks or threads."""
