"""The audit stream on Kafka, as the relay and its consumers share it. docs/kafka.md is the manual."""
