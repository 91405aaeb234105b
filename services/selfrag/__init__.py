"""Self-RAG as a service: cited answers or honest abstentions."""
