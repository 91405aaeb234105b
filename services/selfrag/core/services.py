"""The names of the services."""

SERVICES = ("gateway", "generation", "retrieval", "critique", "selection", "audit")
