"""Embedded models: converted once, then run without torch."""
