"""Training the networks: the plan, the loop, checkpoints, and finishing a run.

It may import `gate/`, `evaluation/` and `data/`.
"""
