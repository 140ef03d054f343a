# Runs and records every test, and audits the plan that the push would have had.
name: Record
on:
  push:
    branches: [main]
  schedule:
    - cron: "17 4 * * 1,4" # GitHub drops a cache entry after seven idle days
permissions:
  contents: read
jobs:
  record:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - run: python -m pip install -e . pytest # however you install your project
      - id: suffice
        uses: OWNER/suffice/actions/record@main
      - uses: actions/upload-artifact@v7
        if: ${{ !cancelled() && steps.suffice.outputs.packet }}
        with:
          name: suffice-${{ steps.suffice.outputs.job }}-${{ github.run_attempt }}
          path: ${{ steps.suffice.outputs.packet }}
