"""Commands that gailkit shows for the user to type."""

import os
import shlex
import subprocess


def command_line(*words: object) -> str:
    """A gailkit command, quoted so that it can be pasted into a shell. A path never reads as a flag."""
    texts = [f"./{word}" if isinstance(word, os.PathLike) and str(word)[0] == "-" else str(word) for word in words]
    return subprocess.list2cmdline(["gailkit", *texts]) if os.name == "nt" else shlex.join(["gailkit", *texts])
