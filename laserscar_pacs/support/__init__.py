"""Small tools that several folders use: hashing, logs, schedules, captions, sheets, accuracy.

It may import `rules/`.
"""
