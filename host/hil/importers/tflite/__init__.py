"""TensorFlow Lite. `tflite_table.py` has a row for each of its operators."""
