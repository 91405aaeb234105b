"""Builds the services from the settings and runs them, together or one to a process."""

SERVICES = ("gateway", "generation", "retrieval", "critique", "selection", "audit")
