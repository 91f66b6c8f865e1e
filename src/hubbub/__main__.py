from hubbub.cli.app import app

app(prog_name="hubbub")
