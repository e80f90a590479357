"""Compares a machine with its own normal, and says which sensor has left it.

conditions -> what each sensor should read -> screening -> departures -> baselines
`ruld.watching` learns the tables.
"""
