"""Values that a user may pick. This imports nothing, so that argument parsers can use it."""

ENGINES = ("viper", "simd")

DEFAULT_MHZ = 160
"""The clock that the plain firmware boots at."""
CLOCKS_MHZ = (80, 160, 240)
"""Below 80 MHz the peripheral clock slows too, and with it the link."""
