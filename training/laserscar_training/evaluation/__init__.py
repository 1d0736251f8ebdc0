"""Calibrating and measuring a model, and writing its card and report.

It may import `data/`.
"""
