# Adds up the other workflows' packets, and opens an issue for each miss.
name: Selection report
on:
  schedule:
    - cron: "43 6 * * 1"
  workflow_dispatch:
permissions:
  contents: read
  actions: read
  issues: write
concurrency: suffice-report # two at once could both open the same issue
jobs:
  report:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - uses: OWNER/suffice/actions/report@main
