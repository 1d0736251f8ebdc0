"""What a person changes: review, merge, move, resolve, import and erase.

It may import any other job. `pipeline/` and `delivery/` never import it.
"""
