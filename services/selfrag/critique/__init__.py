"""The independent critics. Internal."""
