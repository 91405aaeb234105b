"""Documents and their versions, chunking, embeddings and hybrid search. Internal."""
