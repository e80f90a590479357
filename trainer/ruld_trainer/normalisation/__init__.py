"""The tables that a bundle freezes."""
