"""One model over many processes.

The driver keeps the model: its hooks, layers, memory and mail. Each partition keeps its agents,
and *ghosts*, which are copies of the declared fields of others near its border. Any other agent
is a *stub* there: it has an id, a name and a class.

driver, commit, team     the driver's engine, the end of an activation, and its processes
worker, reach            a partition, and what its turns may do
holding, shared          what both have: agents, and the model's attributes
regions, bisection       who belongs where
"""
