"""Carry out one job on one run folder. Nothing here knows Hydra."""
