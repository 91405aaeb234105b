"""Appends to the log, signs receipts, relays to Kafka and serves reviewers. Internal."""
