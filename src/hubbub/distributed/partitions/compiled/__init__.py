"""Partitions on the compiled engine.

The workers keep the agents, the mail and the layers, and trade them among themselves. The driver
is a model on the Python engine that runs the hooks. It fetches only what a hook asks for, and takes
an activation itself only if no partition can.

In the driver:
schedule, store, members    where an activation runs; the agents; sets of them that are elsewhere
parcels, queue, keeper      Python's agents as rows; the mail; the layers
courier, team               the news that goes with each request; the processes, and recovery

In a worker:
worker, engine              the requests; the compiled engine's parts as a partition needs them
activation, commit          agreeing on what came of the turns; the steps that need all partitions
rows, borders               own agents, ghosts and stubs; handing them over, and moving the borders
mail, layers, scatter, sums

In both: protocol.
"""
