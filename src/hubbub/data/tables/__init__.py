"""Reads the tables that users bring, a batch of rows at a time.

`sources` opens one as a `table.Table`: `delimited`, `edge_list` and `workbook` (each a `sheet`,
which `totals` helps), `parquet` or `in_memory`. `header` finds and matches its headings; `values`,
`numbers` and `texts` convert its cells.
"""
