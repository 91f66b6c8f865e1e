"""The `hubbub` command: `app.py` lists the subcommands, each of which has a file."""
