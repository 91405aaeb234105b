"""Version 1 of the loop, frozen so that its records replay exactly. Only replay uses it.

Change nothing here. The loop in service is selfrag.core.loop.
"""
