"""Streams vectors through a program on a target, compares and times it, and returns a Report."""
