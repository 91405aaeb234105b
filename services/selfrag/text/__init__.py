"""Splits text into sentences, passages and blocks, and reads text files."""
