"""Fetches models, converts them once, and runs them without torch."""
