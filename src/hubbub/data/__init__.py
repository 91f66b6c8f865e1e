"""What a run records, and the tables that a model reads.

collector.py     copies rows as a run goes, and frames.py makes Polars tables of them
results.py       what a run returns
archive.py       moves rows to a folder during a run
result_files.py  that folder's format; storage.py and retries.py do the writing
fingerprint.py   a hash of all of a model's data, made with hashing/
population.py    adds agents from a table, which tables/ reads; name_column.py keeps their names
edges.py         reads a network from a table, whose columns edge_columns.py finds
"""
