"""Scoring planners: playing tasks, the statistics, and the folder that keeps the results."""
