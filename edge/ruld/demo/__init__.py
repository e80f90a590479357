"""The demo: a fleet, a broker and a real daemon, with nothing to set up."""
