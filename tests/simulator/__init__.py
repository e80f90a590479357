"""One seeded simulator, which drives the daemon's own code with a plant whose truth it knows.

    plant: what happened -> faults of the source -> feeds: as it is sent -> faults on the way -> gateway
    -> checks, which see only what was published and what the journal holds

A failing seed is a bug, never a seed to drop. `python -m tests.simulator --help` says how to run it.
"""
