"""`tooltare eval`: run tasks under each variant, and say whether a cut broke any."""

import re
import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from tooltare.cli import options
from tooltare.cli.main import INTERRUPTED
from tooltare.cli.output import confirm, progress, show, show_json
from tooltare.errors import TooltareError
from tooltare.text import plural

if TYPE_CHECKING:
    from tooltare.evals.agent import Agent
    from tooltare.evals.trials import Plan

DEFAULT_FILE = Path("tasks.toml")
DEFAULT_TURNS = 20
DEFAULT_SECONDS = 600  # a local model may take minutes to read a client's first request
_LOOP_OPTIONS = ("model", "api", "system", "max_output")


def eval_arguments(parser: ArgumentParser) -> None:
    parser.usage = (
        "%(prog)s TASKS.toml [options] -- CLIENT [ARG...]\n"
        "       %(prog)s TASKS.toml [options] --upstream URL --model MODEL\n"
        "       %(prog)s --suggest [TASKS.toml]"
    )
    add, positive = parser.add_argument, options.positive
    add("files", nargs="*", type=Path, metavar="TASKS.toml", help="prompts, and what must hold after each")
    variants = "none, fit, gateway or lane:NAME; the first is the baseline (default: none,fit)"
    add("--try", dest="variants", default="none,fit", metavar="VARIANT,...", help=variants)
    add("--repeat", type=positive, default=1, metavar="N", help="run each task N times under each variant")
    add("--live", action="store_true", help="really make the MCP calls that are not read-only")
    add("--max-turns", type=positive, default=DEFAULT_TURNS, metavar="N", help="for each trial (default: %(default)s)")
    seconds = "for each trial, and for its check (default: %(default)s)"
    add("--timeout", type=positive, default=DEFAULT_SECONDS, metavar="SECONDS", help=seconds)
    add("--stop-early", action="store_true", help="end a trial once its calls are made, if it is judged by those alone")
    add("--only", type=_numbers, default=(), metavar="N,N-M", help="run only the tasks with these numbers")
    add("--results", type=Path, metavar="FILE", help="keep the trials in this file, and don't repeat those in it")
    add("--ceiling", type=positive, metavar="N", help="the context window that `fit` works to")
    add("--reserve", type=options.count, metavar="N", help="tokens that `fit` keeps for the reply")
    add("--upstream", metavar="URL", help="the model's base URL (default: the one the client has)")
    options.add_config(parser)
    options.add_yes(parser)
    options.add_json(parser)
    options.add_html(parser)
    loop = parser.add_argument_group("without a client").add_argument
    loop("--model", help="the model to ask, with the key in OPENAI_API_KEY or ANTHROPIC_API_KEY")
    apis = ("openai", "openai-responses", "anthropic")
    loop("--api", choices=apis, help="default: openai, or anthropic at Anthropic's own URL")
    loop("--system", type=Path, metavar="FILE", help="your agent's system prompt")
    loop("--max-output", type=positive, metavar="N", help="the most tokens of one reply")
    add("--suggest", action="store_true", help=f"draft a task file from your past sessions (default: {DEFAULT_FILE})")


def _numbers(word: str) -> list[int]:
    spans = [re.fullmatch(r"([1-9]\d{0,4})(?:-([1-9]\d{0,4}))?", part.strip()) for part in word.split(",")]
    ranges = [range(int(span[1]), int(span[2] or span[1]) + 1) if span else range(0) for span in spans]
    if not all(ranges):
        raise ArgumentTypeError(f"{word!r} is not a list of task numbers such as 3 or 1-5,9")
    return [number for numbers in ranges for number in numbers]


def run_eval(args: Namespace) -> int:
    if args.suggest:
        return _suggest(args)
    from tooltare.evals.page import evaluation_json, evaluation_page
    from tooltare.evals.trials import evaluate
    from tooltare.report.html import write_page
    from tooltare.report.terminal import print_page

    plan = _plan(args)
    for note in plan.prepare():
        progress(note)
    if plan.pending:
        progress(plan.description())
        if sys.stdin.isatty() and not args.yes and not confirm("Start?"):
            progress("Nothing was run.")
            return 2
    evaluation = evaluate(plan, progress)
    if evaluation.stopped and not (evaluation.trials or evaluation.interrupted):
        raise TooltareError(evaluation.stopped)
    page = evaluation_page(evaluation)
    if args.json:
        show_json(evaluation_json(evaluation))
    else:
        print_page(page)
    if args.html:
        write_page(args.html, page)
    if evaluation.mostly_unjudged:
        progress(f"tooltare: {evaluation.mostly_unjudged}")
    return INTERRUPTED if evaluation.interrupted else evaluation.exit_code


def _plan(args: Namespace) -> "Plan":
    from tooltare.evals.agent import variants_named
    from tooltare.evals.tasks import read_tasks
    from tooltare.evals.trials import Plan

    if not args.files:
        raise TooltareError("Name a task file: `tooltare eval TASKS.toml -- claude`. `--suggest` drafts one.")
    if args.html and (args.html.is_dir() or not args.html.absolute().parent.is_dir()):
        raise TooltareError(f"Can't write {args.html}. Give --html a file in a folder that exists.")
    options.check_reserve(args.ceiling, args.reserve)
    tasks = [task for file in args.files for task in read_tasks(file)]
    agent = _agent(args)
    return Plan(agent, tasks, variants_named(args.variants, agent.settings), args.repeat, args.only, args.results)


def _agent(args: Namespace) -> "Agent":
    from tooltare.config.load import load_settings
    from tooltare.evals.agent import TrialOptions
    from tooltare.evals.client_agent import ClientAgent
    from tooltare.evals.loop_agent import LoopAgent, ModelOptions, api_at
    from tooltare.files import read_text

    trial = TrialOptions(args.max_turns, args.timeout, args.live, args.stop_early, args.ceiling, args.reserve)
    if args.client_command:
        if given := [name for name in _LOOP_OPTIONS if getattr(args, name)]:
            raise TooltareError(f"--{given[0].replace('_', '-')} is not for a client. Put its own flags after `--`.")
        return ClientAgent(args.client_command, args.upstream, load_settings(args.config), args.config, trial)
    if not (args.upstream and args.model):
        raise TooltareError("Name a client after `--`, or a model with --upstream URL --model MODEL.")
    system = read_text(args.system) if args.system else ""
    model = ModelOptions(args.model, api_at(args.upstream, args.api), system, args.max_output)
    return LoopAgent(args.upstream, model, load_settings(args.config), trial)


def _suggest(args: Namespace) -> int:
    from tooltare.evals.suggest import draft_tasks, write_drafts
    from tooltare.git import project_root
    from tooltare.history.sessions import read_sessions
    from tooltare.history.tally import Tally

    if len(args.files) > 1 or args.client_command or args.upstream:
        raise TooltareError("--suggest only writes one task file. Read it first, then run it without --suggest.")
    sessions = read_sessions()
    own = draft_tasks(Tally(sessions).within(project_root(Path.cwd().resolve())).sessions)
    if not (drafts := own or draft_tasks(sessions)):
        raise TooltareError(
            "No transcript has a prompt that a tool served."
            " Write a few tasks by hand: each is a [[task]] with a `prompt`, and `calls`, `answer` or `check`."
        )
    file = args.files[0] if args.files else DEFAULT_FILE
    write_drafts(file, drafts)
    if args.json:
        show_json({"file": file, "tasks": len(drafts)})
        return 0
    source = "this project's sessions" if own else "other projects' sessions, since this one has none"
    show(f"Drafted {plural(len(drafts), 'task')} in {file} from {source}. Only you can read it: it holds your words.")
    show(f"Edit it, then run `tooltare eval {file} -- CLIENT`.")
    return 0
