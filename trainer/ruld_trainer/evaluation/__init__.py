"""Scores estimates on whole lives. Nothing here needs torch.

truth -> timeline -> accuracy, convergence, risk, planning -> scorecard -> judging -> summary -> sheets
-> terminal, report. Training shares baseline, costs and verdict.
"""
