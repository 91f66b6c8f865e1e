"""Where agents are, and who is near. compiled/spaces/ has each kind's native side.

base, discrete, lattice          what all spaces, those with cells, and grids share
grid, hex, continuous, network   the kinds that users make
map, roads, exports              those for real places, and what of them goes into a file
interface, protocols             what other packages may use, and what a space needs of them
index, cell_index, continuous_index, grid_shortcuts, journeys   the Python engine's indexes
adjacency, labels                a network's edges and nodes; graphs and groups read them
navigable, paths, arcs           cheapest paths
geometry, areas, road_shapes     where things are on a map, and the tables for that
layer, keyed_layer, node_layer, edge_layer, raster              a value for each place
nearby                           the answer to a query
"""
