"""Scores and calibrates the product on a team's own questions. Internal."""
