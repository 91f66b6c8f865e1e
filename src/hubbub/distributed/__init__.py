"""Models in other processes. Sweeps, containers and partitions all start their workers here.

code, wire           how classes and values get there
host, links          a process that answers requests, and the driver's end of it
local, on_ray        the two transports; ray_node starts Ray without calling outside
children, sockets    starting and ending a process on this machine, and the connection to it
containers           `hb.Cluster`: a model in each process
partitions           one model over many
"""
