"""A real Redis on a free loopback port, which a test can kill and start again."""

import shutil
import socket
import subprocess
import time

import pytest


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class RedisServer:
    def __init__(self, *options):
        self._program = shutil.which("redis-server") or shutil.which("valkey-server")
        if not self._program:
            pytest.skip("needs redis-server or valkey-server")
        self.port, self._options = free_port(), options
        self.url = f"redis://127.0.0.1:{self.port}/0"

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()

    def start(self):
        words = [self._program, "--bind", "127.0.0.1", "--port", str(self.port), "--save", "", *self._options]
        self.process = subprocess.Popen(words, stdout=subprocess.DEVNULL)
        while True:
            assert self.process.poll() is None, "Redis did not start"
            with socket.socket() as client:
                if client.connect_ex(("127.0.0.1", self.port)) == 0:
                    return
            time.sleep(0.01)

    def kill(self):
        self.process.kill()
        self.process.wait()
