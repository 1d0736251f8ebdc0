"""A module for each command or group of commands. `cli/app.py` lists them.

Each parses options, calls a job and prints. Heavy imports stay inside the functions.
"""
