"""`tooltare audit`, which starts the MCP servers and bills their tools, and a bare `tooltare`, which starts nothing."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from tooltare.cli import options
from tooltare.cli.output import probed, progress, show_json
from tooltare.text import plural


def audit_arguments(parser: ArgumentParser) -> None:
    options.add_config(parser)
    options.add_lane(parser)
    options.add_counting(parser, "count for this model (default: each client's own, else claude-sonnet-4-6)")
    parser.add_argument("--timeout", type=options.positive, metavar="SECONDS", help="how long a server has to start")
    parser.add_argument("--save", type=Path, metavar="DIR", help="also write each server's tool list into this folder")
    options.add_json(parser)
    options.add_html(parser)


def run_audit(args: Namespace) -> int:
    from tooltare.audit.audit import audit_of, save_catalogues
    from tooltare.audit.inventory import take_inventory
    from tooltare.audit.situations import situations_of_audit
    from tooltare.measure.advisor import next_steps
    from tooltare.models.model import model_named
    from tooltare.report.audit import audit_page
    from tooltare.report.html import write_page
    from tooltare.report.terminal import print_page

    model = model_named(args.model or args.tokenizer.name, args.tokenizer) if args.model or args.tokenizer else None
    inventory = take_inventory(args.config, args.lane)
    probes = probed(inventory.settings.servers, timeout=args.timeout)
    audit = audit_of(inventory, probes, model, args.ceiling)
    situations = situations_of_audit(audit, args.ceiling, args.config)
    steps = next_steps(*situations)
    page = audit_page(audit, situations, everything=args.all).ending_with(steps)
    if args.json:
        show_json(audit.to_json() | {"next_steps": [step.to_json() for step in steps]})
    else:
        print_page(page, everything=args.all)
    if args.save:
        saved = save_catalogues(args.save, [probe.listing for probe in probes if probe.listing])
        progress(f"Saved {plural(len(saved), 'catalogue')} in {args.save}.")
    if args.html:
        write_page(args.html, page)
    if args.max_tokens is not None and (missing := [server.name for server in audit.servers if server.error]):
        progress(f"tooltare: the limit can't be checked without the tools of {', '.join(missing)}.")
        return 1
    return options.check_limit(audit.total_tokens, args.max_tokens)


def show_overview() -> int:
    from tooltare.audit.situations import situations_at_a_glance
    from tooltare.measure.advisor import next_steps
    from tooltare.report.overview import overview_page
    from tooltare.report.terminal import print_page

    situations = situations_at_a_glance()
    print_page(overview_page(situations).ending_with(next_steps(*situations)))
    return 0
