"""From a life's readings to its estimates: the bundle, regimes, screening, features and the network."""
