"""The critique service: small models that judge retrieval, relevance, support and utility. Internal."""
