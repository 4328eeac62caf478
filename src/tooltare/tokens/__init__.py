"""Tokenizers, and what is known of each model."""
