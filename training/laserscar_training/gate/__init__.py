"""Training and measuring the gate: the views that it learns from, its heads and its limits.

It may import `data/` and `evaluation/`.
"""
