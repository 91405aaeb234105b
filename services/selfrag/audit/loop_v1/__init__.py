"""Version 1 of the loop, frozen so that its records replay exactly. Only replay uses it.

Its decisions, and the wording of their reasons, must not change. It holds only what differs from
selfrag.algorithm, the loop in service. tests/audit/test_loop_v1.py fails if a shared part drifts.
"""
