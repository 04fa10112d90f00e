"""Networks as graphs of operators, in floats and in integers. `ops/` has a file for each operator."""
