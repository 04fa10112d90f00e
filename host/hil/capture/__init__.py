"""Samples a sensor on the device into recordings. Knows nothing of networks."""
