"""From a file to the square crop that the networks see, and whether it can be judged.

It may import `config/`, `support/` and `rules/`.
"""
