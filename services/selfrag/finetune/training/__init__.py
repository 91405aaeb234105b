"""The paper's three stages: annotating pairs, training a model, and the gate before it serves."""
