"""Reads maps, points, rasters and roads into arrays in true metres, and exports them again.

arrays.py      what the readers give
files.py       finds a file and its sidecars, and notes them as inputs
systems.py     settles which coordinate system a source's numbers are in
projection.py  a map's own projection, and the way into it and out
vectors.py     opens a file or a GeoDataFrame as shapes and attributes; shapefiles.py checks those
features.py    maps and points; point_tables.py reads points from a table
rasters.py     the cells that cover a map; ascii_grids.py checks those that are text
roads.py       makes a network of the ways.py that osm.py, lines.py or graphs.py reads
export.py      GeoDataFrames and GeoPackages
"""
