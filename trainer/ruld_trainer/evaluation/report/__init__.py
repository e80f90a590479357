"""An evaluation as one self-contained HTML page. Needs the `train` extra."""
