"""The Python API and its transports."""
