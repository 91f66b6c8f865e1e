"""Prints a benchmark's figures as a Markdown table."""


def print_table(columns, *rows):
    """The first column names a row, and the others are figures."""
    print(f"| {' | '.join(columns)} |\n|---{'|--:' * (len(columns) - 1)}|")
    for row in rows:
        print(f"| {' | '.join(row)} |")
    print(flush=True)
