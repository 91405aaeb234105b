"""The SQL side of retrieval, which is the truth. Every function here blocks, and takes a connection."""
