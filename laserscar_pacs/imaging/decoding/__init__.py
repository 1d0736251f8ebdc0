"""From the bytes of a file to RGB frames, a module for each format.

It may import `imaging.quiet`, `imaging.attributes` and `rules/`, and nothing that judges a picture.
"""
