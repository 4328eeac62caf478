"""`tooltare trust`"""

import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from tooltare.cli.options import add_yes
from tooltare.cli.output import progress, show
from tooltare.cli.review import confirmed
from tooltare.errors import TooltareError
from tooltare.text import plural


def arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "paths", nargs="*", type=Path, metavar="PATH", help="a project or one of its files (default: .)"
    )
    parser.add_argument("--revoke", action="store_true", help="withdraw the trust")
    add_yes(parser)


def run(args: Namespace) -> int:
    from tooltare.config.trust import project_files
    from tooltare.store.trust import is_trusted, record_trust, revoke_trust

    found = [project_files(path) for path in args.paths or [Path.cwd()]]
    files = {file.path: file for each, _ in found for file in each}.values()
    if args.revoke:
        show(f"Withdrew the trust in {plural(sum(revoke_trust(file.path) for file in files), 'file')}.")
        return 0
    if problems := [problem for _, each in found for problem in each]:
        raise TooltareError(problems[0])
    waiting = [file for file in files if not is_trusted(file.path, file.content)]
    if not waiting:
        show("All of this project's files are trusted." if files else "This project has no servers or hooks to trust.")
        return 0
    for file in waiting:
        show("\n  ".join((str(file.path), *file.starts)))
    if not confirmed("Let tooltare start these?", args.yes or not sys.stdin.isatty()):
        return 1
    for file in waiting:
        record_trust(file.path, file.content)
    progress(f"Trusted {plural(len(waiting), 'file')}, until the content changes or you run `tooltare trust --revoke`.")
    return 0
