"""Admission control: which calls start, which wait and which are refused."""
