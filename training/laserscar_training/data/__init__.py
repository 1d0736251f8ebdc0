"""From a labels file to batches: examples, splits by patient and augmentation.

It imports neither `fitting/` nor `evaluation/`.
"""
