"""Sentences, passages and document structure, and reading text files."""
