"""The sample scripts, the copy and the sums, through a real `tooltare serve`."""

import sys
from contextlib import ExitStack

from benchmarks import scripts
from tooltare.tokens.models import model_named


def test_the_samples_print_what_cpython_does_and_a_copy_costs_under_1300_tokens(shared, engine_home):
    servers = {name: scripts.replayed(shared / "data" / "catalogs" / f"{name}.json") for name in scripts.REFERENCE_SET}
    servers |= {name: [sys.executable, str(shared / "tools" / "world.py"), name] for name in scripts.WORLD}
    serve = [*scripts.TOOLTARE, "serve", "--config", scripts.write_config(engine_home / "servers.json", servers)]
    with ExitStack() as stack:
        gateway = scripts.Session(stack, serve, str(engine_home))
        direct = scripts.Session(stack, [*serve, "--mode", "direct"], str(engine_home))
        assert scripts.sample_results(gateway, shared / "data" / "scripts" / "scripts.jsonl")["wrong"] == []
        copy = scripts.copy_costs(gateway, direct, model_named())
    assert copy["correct"]
    assert copy["script"]["total"] <= 1300
