"""What our own worker processes share. Each ends when its input does, and so never outlives its parent."""

import os
import subprocess
import sys

NO_WINDOW: int = getattr(subprocess, "CREATE_NO_WINDOW", 0)  # a `creationflags` bit, on Windows


def command(module: str, *arguments: str) -> list[str]:
    """-P keeps the working folder, which may be anyone's repository, off the import path."""
    return [sys.executable, "-P", "-m", module, *arguments]


def take_input() -> int:
    """Move the parent's pipe off standard input, and return its new descriptor.

    On Windows a native library hangs as it loads while a thread is reading standard input.
    """
    pipe = os.dup(0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    return pipe
