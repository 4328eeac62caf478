"""Hold one connection to a gateway, so that a real model can work through the trial's tasks from a shell.

`hold` starts the gateway and writes the command FOLDER/agent, which is all that the model is given. It ends after the
last answer. `score` compares finished runs.
"""

import argparse
import asyncio
import json
import shlex
import signal
import sys
from pathlib import Path

from benchmarks.kit import subjects, tokens
from benchmarks.kit.bench import Bench, throwaway_user
from benchmarks.kit.catalogues import Commands, json_lines, read_catalogues
from benchmarks.kit.client import Client, over_stdio
from benchmarks.kit.peers import Peers
from benchmarks.kit.processes import LONGEST_LINE, PROGRAMS, Failure
from benchmarks.programs import office
from benchmarks.trial.tasks import EARLIER_SESSIONS, tasks
from tooltare.jsondata import JsonObject
from tooltare.models.model import DEFAULT_MODEL, Model, model_named
from tooltare.models.tool_costs import price_tools

SUBJECTS = ("first-day", "familiar", "fastmcp")
BASE_TOKENS = 10_000
USAGE = "Commands: tools | task | call TOOL (its arguments as JSON on stdin) | answer TEXT"


class Trial:
    """Answers the model's commands, and logs each as a line of FOLDER/log.jsonl."""

    def __init__(self, client: Client, folder: Path, journal: Path) -> None:
        self.finished = asyncio.Event()
        self._client, self._folder, self._journal = client, folder, journal
        self._tasks = tasks()
        self._done = self._writes_seen = 0

    def log(self, **entry: object) -> None:
        with (self._folder / "log.jsonl").open("a", encoding="utf-8") as file:
            file.write(json.dumps(entry) + "\n")

    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        writer.write((await self._reply(json.loads(await reader.readline()))).encode())
        writer.close()
        await writer.wait_closed()
        if self._done == len(self._tasks):
            self.finished.set()

    async def _reply(self, words: list[str]) -> str:
        match words:
            case ["tools"]:
                keys = ("name", "description", "inputSchema")
                listed = [{key: tool.get(key) for key in keys} for tool in await self._client.tools()]
                return "\n".join([*map(json.dumps, listed), self._client.instructions]).strip()
            case ["task"]:
                return self._task()
            case ["call", tool, text]:
                return await self._call(tool, text)
            case ["answer", *answer] if answer:
                return self._answer(" ".join(answer))
        return USAGE

    def _task(self) -> str:
        if self._done == len(self._tasks):
            return "All tasks are done."
        return f"Task {self._done + 1} of {len(self._tasks)}: {self._tasks[self._done].prompt}"

    async def _call(self, tool: str, text: str) -> str:
        try:
            arguments = json.loads(text)
        except ValueError as error:  # a slip in the shell, which a real client's model can't make
            return f"Nothing was called: the arguments are not JSON ({error})."
        try:
            reply = await self._client.attempt(tool, arguments)
            shown = ("Error: " if reply.is_error else "") + reply.text
        except Failure as error:
            shown = f"Error: {str(error).partition(' refused ')[2].splitlines()[:1]}"
        self.log(kind="call", task=self._done, tool=tool, arguments=arguments, shown=shown)
        return shown

    def _answer(self, answer: str) -> str:
        task, writes = self._tasks[self._done], office.read_journal(self._journal)
        right = task.passed(answer, writes[self._writes_seen :])
        self.log(kind="answer", task=self._done, prompt=task.prompt, answer=answer, right=right)
        self._done, self._writes_seen = self._done + 1, len(writes)
        return self._task()


async def hold(bench: Bench, name: str, folder: Path) -> None:
    if sys.platform == "win32":
        raise Failure("The trial needs a Unix socket and a POSIX shell.")
    journal = bench.scratch / "journal.jsonl"
    servers: Commands = bench.replays(bench.usual) | {
        server: [sys.executable, "-IS", str(PROGRAMS / "office.py"), server, str(journal)] for server in office.TOOLS
    }
    subject = subjects.peers_named(bench, subjects.FASTMCP_CODE)[0] if name == "fastmcp" else subjects.DEFAULTS
    command = subject.settled(bench, servers)
    for scripts in EARLIER_SESSIONS if name == "familiar" else ():
        async with over_stdio(command) as client:
            for code in scripts:
                await client.call("call_tool_write", {"code": code})
    journal.unlink(missing_ok=True)
    async with over_stdio(command) as client:
        trial = Trial(client, folder, journal)
        trial.log(kind="start", subject=name, tools=await client.tools(), instructions=client.instructions)
        socket = bench.scratch / "socket"
        async with await asyncio.start_unix_server(trial.serve, socket, limit=LONGEST_LINE):
            words = shlex.join([sys.executable, "-IS", str(PROGRAMS / "trial_agent.py"), str(socket)])
            (folder / "agent").write_text(f'#!/bin/sh\nexec {words} "$@"\n', encoding="utf-8")
            (folder / "agent").chmod(0o700)
            print(f"Ready: {folder / 'agent'}", flush=True)
            await trial.finished.wait()


def score(folder: Path, model: Model) -> JsonObject:
    """Every call and every answer is a turn, whose input is the base, the tool list and all that came before."""
    start, *entries = json_lines(folder / "log.jsonl")
    window = BASE_TOKENS + sum(price_tools(start["tools"], model, tokens.ENTRY)) + model.count(start["instructions"])
    prompts, total, begun = [task.prompt for task in tasks()], 0, -1
    for entry in entries:
        if entry["task"] > begun:
            begun = entry["task"]
            window += model.count(prompts[begun])
        total += window
        if entry["kind"] == "call":
            window += tokens.cost(((entry["tool"], entry["arguments"]), entry["shown"]), model).added
        else:
            window += model.count(entry["answer"])
    calls = sum(entry["kind"] == "call" for entry in entries)
    right = sum(entry.get("right", False) for entry in entries)
    return {"subject": start["subject"], "right": right, "calls": calls, "window": window, "input": total}


def print_scores(folders: list[Path], model: Model) -> None:
    runs = {folder.name: score(folder, model) for folder in folders}
    peer = [run for run in runs.values() if run["subject"] == "fastmcp"]
    print(
        f"| Run | Subject | Right of {len(tasks())} | Calls | Input tokens | Last window |\n|---|---|--:|--:|--:|--:|"
    )
    for name, run in runs.items():
        cells = [
            f"{run[key]:,}" + (f" ({run[key] * len(peer) / sum(one[key] for one in peer):.2f}x)" if peer else "")
            for key in ("calls", "input")
        ]
        print(f"| {name} | {run['subject']} | {run['right']} | {' | '.join(cells)} | {run['window']:,} |")
    print(f"\nInput is estimated for {model.name} with a base of {BASE_TOKENS:,}. Ratios are to FastMCP's mean.")


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.trial", description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    holding = commands.add_parser("hold", help="start one run")
    holding.add_argument("subject", choices=SUBJECTS, help="tooltare, new or after three sessions, or FastMCP")
    holding.add_argument("folder", type=Path, help="a new folder for the run's command and log")
    holding.add_argument("--catalogs", type=Path, required=True, help="tool lists to replay beside the working servers")
    holding.add_argument("--cache", type=Path, default=PROGRAMS.parent / ".cache", help="peers and the search model")
    commands.add_parser("score", help="compare runs").add_argument("folders", type=Path, nargs="+")
    args, model = parser.parse_args(), model_named(DEFAULT_MODEL)
    if args.command == "score":
        print_scores(args.folders, model)
        return
    folder, cache, catalogues = args.folder.resolve(), args.cache.resolve(), read_catalogues(args.catalogs)
    if folder.exists():
        parser.error(f"{folder} exists. Each run needs a new folder")
    folder.mkdir(parents=True)
    peers = Peers(cache / "peers")
    if args.subject == "fastmcp":
        peers.install()
    with throwaway_user(cache / "model") as scratch:
        asyncio.run(hold(Bench(scratch, catalogues, model, peers), args.subject, folder))


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the scratch folder goes too
    main()
