"""Reads the tables that users bring, a batch of rows at a time.

`sources` opens one as a `table.Table`, through `delimited`, `workbook` or `in_memory`. `header`
finds and matches its headings, and `values` and `numbers` turn its cells into values.
"""
