"""Reads the tables that users bring, a batch of rows at a time.

sources.py    opens a path or a frame as a `Table`, which table.py defines
sheet.py      the base of delimited.py, edge_list.py and workbook.py: rows as people lay them out
sheet_xml.py  a workbook's error cells and merged cells
totals.py     knows a row of totals
parquet.py    and in_memory.py: tables whose values already have types
header.py     finds the header, and matches headings to fields
values.py     with numbers.py, dates.py and lists.py: turn cells into a field's values
"""
