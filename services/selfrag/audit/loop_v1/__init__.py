"""Version 1 of the loop, frozen so that its records replay exactly. Only replay uses it.

Its decisions, and the wording of their reasons, must not change.
The loop in service is selfrag.algorithm.loop.
"""
