"""Scores estimates on whole lives. Nothing here needs torch.

truth -> timeline -> accuracy, convergence, risk, planning -> scorecard -> judging -> summary -> sheets
-> terminal, report. Training shares baseline, costs and verdict.
"""

from ruld_trainer.evaluation.rules import Rules
from ruld_trainer.evaluation.scorecard import Scorecard, score
from ruld_trainer.evaluation.truth import with_truth

__all__ = ["Rules", "Scorecard", "score", "with_truth"]
