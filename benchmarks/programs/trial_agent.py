"""The model's side of a trial: sends one command to `python -m benchmarks.trial hold`, and prints the reply."""

import json
import socket
import sys

if __name__ == "__main__" and sys.platform != "win32":
    address, *words = sys.argv[1:]
    if len(words) == 2 and words[0] == "call":
        words.append(sys.stdin.read())
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(address)
        connection.sendall(json.dumps(words).encode() + b"\n")
        print(connection.makefile(encoding="utf-8").read())
