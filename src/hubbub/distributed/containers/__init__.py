"""`hb.Cluster`.

cluster, conductor, ledger     the driver: its public face, the barrier, and the rows
container, post, travel        in each process: its steps, remote mail, and mobile agents
registry                       joining from another program
"""
