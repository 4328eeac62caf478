"""`tooltare audit`: start the MCP servers, list their tools and bill them."""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from tooltare.cli import options

if TYPE_CHECKING:
    from tooltare.gateway.upstream.probe import ProbeResult
    from tooltare.settings import Server


def audit_arguments(parser: ArgumentParser) -> None:
    options.add_config(parser)
    options.add_lane(parser)
    options.add_counting(parser, "count for this model (default: claude-sonnet-4-6)")
    parser.add_argument("--timeout", type=options.positive, metavar="SECONDS", help="how long a server has to start")
    parser.add_argument("--save", type=Path, metavar="DIR", help="also write each server's tool list into this folder")
    options.add_json(parser)
    options.add_html(parser)


def run_audit(args: Namespace) -> int:
    from tooltare.audit.audit import audit_of, save_catalogues
    from tooltare.audit.inventory import take_inventory
    from tooltare.cli.output import progress, show_json
    from tooltare.models.model import DEFAULT_MODEL, model_named
    from tooltare.report.audit import audit_page
    from tooltare.report.terminal import print_page
    from tooltare.text import plural

    model = model_named(args.model or (args.tokenizer.name if args.tokenizer else DEFAULT_MODEL), args.tokenizer)
    inventory = take_inventory(args.config, args.lane)
    probes = _probe(inventory.settings.servers, args.timeout)
    audit = audit_of(inventory, probes, model, args.ceiling)
    if args.json:
        show_json(audit.to_json())
    else:
        print_page(audit_page(audit), everything=args.all)
    if args.save:
        saved = save_catalogues(args.save, [probe.listing for probe in probes if probe.listing])
        progress(f"Saved {plural(len(saved), 'catalogue')} in {args.save}.")
    if args.html:
        from tooltare.report.html import write_page

        write_page(args.html, audit_page(audit))
    if args.max_tokens is not None and (missing := [server.name for server in audit.servers if server.error]):
        progress(f"tooltare: the limit can't be checked without the tools of {', '.join(missing)}.")
        return 1
    return options.check_limit(audit.total_tokens, args.max_tokens)


def _probe(servers: "dict[str, Server]", timeout: int | None) -> "list[ProbeResult]":
    import asyncio

    from msgspec.structs import replace

    from tooltare.cli.output import progress
    from tooltare.gateway.upstream.probe import probe
    from tooltare.text import plural

    waiting = dict.fromkeys(servers)

    def done(found: "ProbeResult") -> None:
        del waiting[found.name]
        outcome = f"{plural(len(found.listing.tools), 'tool')} in {found.seconds:.1f} s" if found.listing else "failed"
        last = f"; waiting for {', '.join(waiting)}" if 0 < len(waiting) <= 2 else ""
        progress(f"[{len(servers) - len(waiting)}/{len(servers)}] {found.name}: {outcome}{last}")

    if servers:
        progress(f"Starting {plural(len(servers), 'server')}...")
    timed = {name: replace(server, start_timeout=timeout or server.start_timeout) for name, server in servers.items()}
    return asyncio.run(probe(timed, cached=False, on_done=done))
