"""Ranks tools for a query and writes the answer. `Finder` is the entry point.

*Lexical* search compares words (BM25F), *semantic* search compares embedding vectors, and *hybrid* search adds the two.
A *hit* is a ranked tool, and a *row* is a tool's position in its catalog. The *indexer* is a worker process that
downloads the embedding model and fills the vector cache.
"""
