"""`python -m gailkit` is the `gailkit` command."""

from gailkit.cli.main import main

main(prog_name="gailkit")
