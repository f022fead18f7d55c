"""Compare the runs under a folder: for the terminal, as a data frame, or as one HTML page."""

from lm_zoo.runs.report.report import Report

__all__ = ["Report"]
