"""Prunes the beam and picks the next step. Internal."""
