"""Reads the tables that users bring, a batch of rows at a time.

`sources` opens one as a `table.Table`: `delimited` and `workbook` (both a `sheet`), `parquet` or
`in_memory`. `header` finds and matches its headings; `values` and `numbers` convert its cells.
"""
