"""Reads the audit stream, picks out weak answers, repairs them, and stores training examples."""
