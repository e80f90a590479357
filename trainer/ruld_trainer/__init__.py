"""Training, calibration, export and evaluation of ruld bundles."""
