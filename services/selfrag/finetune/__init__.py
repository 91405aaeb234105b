"""Turns weak answers into training data, and that into a better model. Internal."""
