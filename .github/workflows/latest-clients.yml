# Clients change weekly. This fails when a new version stops honouring the user's rules behind the gateway.
name: Latest clients

on:
  schedule:
    - cron: "17 5 * * *"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  rules:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      # The real clients run in a network namespace, which Ubuntu otherwise lets only root make.
      - run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - run: make .venv/installed-dev
      - run: scripts/check-clients latest
