"""The audit record's formats: events, the hash chain, signatures, proofs and Kafka messages."""
