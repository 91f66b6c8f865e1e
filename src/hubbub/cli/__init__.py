"""The `hubbub` command, a file a subcommand."""
