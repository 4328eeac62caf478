"""Rank tools for a query and word the answer."""
