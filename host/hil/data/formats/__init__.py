"""A reader for each format. It turns bytes into numbers, and decides nothing about their meaning."""
