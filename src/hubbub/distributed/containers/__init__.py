"""`hb.Cluster`: a model in each process, and mail between them.

cluster, runner      in the driver: the public class, and its run loop
coordinator, ledger  in the driver: requests, mail and checkpoints; each container's recorded rows
container            in each process: the model's steps
router, travel       in each process: mail to and from other containers, and mobile agents
compiled             in a compiled model's process: the queue that those two work on
registry             joining from another program
"""
