"""Scores estimates on whole lives. Nothing here needs torch.

truth -> timeline -> accuracy, convergence, planning -> scorecard -> summary -> sheets -> terminal, report
"""

from ruld_trainer.evaluation.rules import Rules
from ruld_trainer.evaluation.scorecard import Scorecard, score, score_age_only
from ruld_trainer.evaluation.truth import with_truth

__all__ = ["Rules", "Scorecard", "score", "score_age_only", "with_truth"]
