"""Inference engines: `protocol` defines the interface, and `factory` selects an implementation."""
