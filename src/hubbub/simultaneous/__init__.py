"""The "simultaneous" schedule: turns that read a snapshot, and the commit that ends them.

rules, lottery, thread_pool     what both engines share; compiled/simultaneous.py is the other user
engine, turn, commit     the Python engine's activation
bus                      its mail
guards, shared           how it keeps a turn's writes from being seen too soon
ownership, transfer     the same for objects that change in place, and who holds each
kinds, snapshots            how such objects are read, compared, copied and put back
namespaces               the classes and globals that hold some
"""
