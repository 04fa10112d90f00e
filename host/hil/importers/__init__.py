"""Networks that were trained elsewhere, to float graphs."""
