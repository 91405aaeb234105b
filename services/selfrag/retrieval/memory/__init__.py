"""Conversations, and the memories that their turns leave. docs/guides/conversations.md describes them."""
