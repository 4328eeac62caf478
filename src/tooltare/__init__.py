"""Weigh what an AI agent carries before it reads its task, cut it, and weigh again."""

__version__ = "0.1.0"
