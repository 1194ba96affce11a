"""A job's plan, as data: a graph of nodes that steps build through `Table`, the rewrites of it, and its explanation.

Nothing here reads or writes a row. `coordinator.run.lowering` turns the plan into stages.
"""
