"""The one reader of CSV files and Excel workbooks, for every command that takes a sheet.

It may import `rules/`.
"""
