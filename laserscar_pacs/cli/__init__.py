"""The `laserscar` command. Heavy imports stay inside commands, so that it starts quickly.

It may import anything, and alone imports the training package.
"""
