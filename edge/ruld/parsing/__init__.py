"""Times, qualities, missing values and conditions, read alike in files and in live feeds.

Only `time_columns` imports polars, and the daemon never imports it.
"""
