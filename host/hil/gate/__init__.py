"""Limits and baselines: a Report in, checks out."""
