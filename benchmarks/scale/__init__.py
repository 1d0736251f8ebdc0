"""Time everything that a user waits for, on sites of several sizes and on both databases.

`programme.py` invents a site's past, `rows.py` turns it into rows, and `sites.py` keeps the site.
`cases/` says what is timed, and `__main__.py` runs the cases and prints the table.
"""
