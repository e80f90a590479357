"""An evaluation as one self-contained HTML page. Needs the `train` extra."""

from ruld_trainer.evaluation.report.page import write_report

__all__ = ["write_report"]
