"""statements.py and expressions.py each have a table by class of node, which leads to the rest."""
