"""The go-live and monthly reports: one page each, for a reader who is no engineer.

`contents.py` gathers what the other modules measure, `page.py` writes it, and `keep.py` stores it.
"""
