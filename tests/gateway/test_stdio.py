"""The kinds of stdin and stdout that clients give, and what the gateway's surroundings may do to it."""

import json
import os
import socket
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from tests.gateway.client import PATIENCE, data, server, write_config
from tooltare.store.database import open_store, store_path

CALL = {"name": "call_tool_read", "arguments": {"name": "a.echo"}}
REQUEST = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": CALL}).encode() + b"\n"
posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX")


def serve(**streams):
    return subprocess.Popen([sys.executable, "-m", "tooltare", "serve", "--config", write_config()], **streams)


@posix
@pytest.mark.parametrize("sockets", [1, 2])
def test_sockets_serve_as_stdio_with_their_unused_directions_shut(sockets):
    pairs = [socket.socketpair() for _ in range(sockets)]
    (to_gateway, stdin), (from_gateway, stdout) = pairs[0], pairs[-1]
    from_gateway.settimeout(PATIENCE)
    with to_gateway, from_gateway, serve(stdin=stdin, stdout=stdout) as gateway:
        stdin.close()
        stdout.close()
        if sockets == 2:
            from_gateway.shutdown(socket.SHUT_WR)
        with from_gateway.makefile("rb") as replies:
            to_gateway.sendall(REQUEST)
            assert data(json.loads(replies.readline())["result"])["tool"] == "echo"
            to_gateway.sendall(REQUEST)
            to_gateway.shutdown(socket.SHUT_WR)
            assert data(json.loads(replies.read())["result"])["tool"] == "echo"
    assert gateway.returncode == 0


def test_nothing_else_in_the_process_can_read_the_clients_messages():
    program = "import os; from tooltare.gateway.protocol.stdio import Stdio; kept = Stdio(); exit(len(os.read(0, 9)))"
    assert subprocess.run([sys.executable, "-c", program], input=REQUEST).returncode == 0


def test_a_locked_store_does_not_hold_up_the_exit(connect):
    with open_store(), closing(sqlite3.connect(store_path())) as other:
        other.execute("BEGIN IMMEDIATE")
        client = connect()
        client.call("a.echo")
        client.process.stdin.close()
        assert client.process.wait(20) == 0  # the store's own patience is longer


@posix
def test_the_gateway_outlives_its_working_folder(connect, project):
    config = write_config({"a": server("a") | {"env": {"X": "1"}}})
    (project / "gone").mkdir()
    os.chdir(project / "gone")
    client = connect(config, era="modern")
    os.chdir(project)
    (project / "gone").rmdir()
    assert data(client.call("a.echo"))["tool"] == "echo"


@posix
def test_more_servers_start_than_a_low_limit_on_open_files_would_allow():
    config = write_config({f"s{n}": server(f"s{n}") for n in range(12)})
    command = ["sh", "-c", 'ulimit -S -n 40 && exec "$@"', "sh", sys.executable, "-m", "tooltare", "status"]
    shown = subprocess.run([*command, "--wait", "--json", "--config", config], capture_output=True)
    assert [entry["state"] for entry in json.loads(shown.stdout)["servers"]] == ["ok"] * 12
