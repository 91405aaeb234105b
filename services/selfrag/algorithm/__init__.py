"""Self-RAG as pure functions: no I/O, no models and no text. Start reading at loop.py."""
