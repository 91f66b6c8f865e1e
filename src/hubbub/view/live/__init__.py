"""The live page.

In the server's process:
server, session     the browsers, and their commands
process             its hold on the process of a run

In a run's process:
worker, run         takes the commands, and builds frames between steps
subject, cluster    a model or a cluster, as a run watches it
panels, history,    what a frame shows, for one browser's wishes
mail, text, wishes
wire                a frame's bytes
sources             the user's files, as they were loaded
"""
