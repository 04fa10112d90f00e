"""What a model would take on an ESP32-S3, in cycles and in memory. All of it is modelled."""
