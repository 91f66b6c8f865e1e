"""The live page.

server, session     on the server's thread: the browsers, and their commands
run                 the run's own thread, which builds frames between steps
subject, cluster    a model or a cluster, as a run watches it
panels, mail, wire  what a frame shows, and its bytes
"""
