"""Conversations, and the memories that their turns leave. docs/conversations.md describes them."""
