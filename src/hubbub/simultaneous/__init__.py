"""The "simultaneous" schedule: each turn sees the model as it was, and a commit ends them all.

schedule, turn, queue           an activation on the Python engine, and its mail
python_commit                   that engine's side of the commit
guards, shared                  keep a turn's writes from being seen before the commit

The compiled engine uses the rest too.

journals, commit                what turns leave to be done, and the routine that does it
rules, lottery, actions         the refusals, who gets a contested cell, and what commits do last
thread_pool                     shares out the turns
ownership, transfer, exemptions who may change which object in place, and passing one on
kinds, adapters                 which objects can change in place, and how each is read and written
snapshots, bulk                 records of such objects, to see a change, undo it or copy them
namespaces                      the classes and globals that turns can reach
"""
