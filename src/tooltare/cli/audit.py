"""`tooltare audit`: start the MCP servers, list their tools and bill them."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from tooltare.cli import options
from tooltare.cli.output import probed, progress, show_json
from tooltare.text import plural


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
    from tooltare.models.model import DEFAULT_MODEL, model_named
    from tooltare.report.audit import audit_page
    from tooltare.report.html import write_page
    from tooltare.report.terminal import print_page

    model = model_named(args.model or (args.tokenizer.name if args.tokenizer else DEFAULT_MODEL), args.tokenizer)
    inventory = take_inventory(args.config, args.lane)
    probes = probed(inventory.settings.servers, timeout=args.timeout)
    audit = audit_of(inventory, probes, model, args.ceiling)
    if args.json:
        show_json(audit.to_json())
    else:
        print_page(audit_page(audit), everything=args.all)
    if args.save:
        saved = save_catalogues(args.save, [probe.listing for probe in probes if probe.listing])
        progress(f"Saved {plural(len(saved), 'catalogue')} in {args.save}.")
    if args.html:
        write_page(args.html, audit_page(audit))
    if args.max_tokens is not None and (missing := [server.name for server in audit.servers if server.error]):
        progress(f"tooltare: the limit can't be checked without the tools of {', '.join(missing)}.")
        return 1
    return options.check_limit(audit.total_tokens, args.max_tokens)
