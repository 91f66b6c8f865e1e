"""One model over many processes. This describes the Python engine; see also `compiled/`.

The driver keeps the model: its hooks, layers, memory and mail. Each partition keeps its agents,
and *ghosts*, which are copies of the declared fields of others near its border. Every other agent
is a *stub* there: it has an id, a name and a class.

schedule, commit       in the driver: where an activation runs, and merging what comes of it
driver, census, team   in the driver: its store, who is in which partition, and the processes
worker, reach          a partition, and what its turns may do
store, stubs           in both: the agents that are here, and those that are not
mirror, constants      copies of the model's attributes, and of what classes and modules keep
protocol, references   the requests and replies, and what stands for an agent or the model in them
session                in the driver: the workers' code, and how often the model was gathered
regions, bisection     who belongs where
"""
