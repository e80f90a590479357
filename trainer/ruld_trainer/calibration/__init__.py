"""Intervals and alert bounds, set on engines that were held out."""
