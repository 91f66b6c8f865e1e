"""Where agents are, and who is near. compiled/spaces/ has each kind's native side.

base, discrete, lattice          what all spaces, those with cells, and grids share
grid, hex, continuous, network   the kinds that users make
interface, protocols             what other packages may use, and what a space needs of them
index, cell_index, continuous_index, grid_shortcuts   the Python engine's indexes
adjacency, labels                a network's edges and nodes; graphs and groups read them
layer, node_layer, nearby        a value for each position; the answer to a query
"""
