"""Engines on an inference server."""
