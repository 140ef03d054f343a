# One suite on four machines. Require the job `decide`.
name: Sharded gate
on:
  pull_request:
  push:
    branches: [main]
permissions:
  contents: read
jobs:
  shard:
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2, 3, 4]
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - run: python -m pip install -e . pytest # however you install your project
      - if: github.event_name != 'push'
        uses: OWNER/suffice@main
        with:
          shard: ${{ matrix.shard }}/4
          output-dir: ${{ runner.temp }}/shard
          audit-share: 0.05
      - if: github.event_name == 'push'
        uses: OWNER/suffice/actions/record@main
        with:
          shard: ${{ matrix.shard }}/4
          output-dir: ${{ runner.temp }}/shard
      - uses: actions/upload-artifact@v7
        if: ${{ !cancelled() }}
        with:
          name: shard-${{ matrix.shard }}
          path: ${{ runner.temp }}/shard
          overwrite: true
  decide:
    needs: shard
    if: ${{ always() }} # GitHub takes a skipped job for a passed one
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - run: python -m pip install -e . pytest # however you install your project
      - uses: actions/download-artifact@v8
        with:
          pattern: shard-*
          path: ${{ runner.temp }}/shards
      - id: suffice
        uses: OWNER/suffice@main
        with:
          merge: ${{ runner.temp }}/shards
      - uses: actions/upload-artifact@v7
        if: ${{ !cancelled() && steps.suffice.outputs.packet }}
        with:
          name: suffice-${{ steps.suffice.outputs.job }}-${{ github.run_attempt }}
          path: ${{ steps.suffice.outputs.packet }}
