name: Gate
on:
  pull_request:
  merge_group:
  push:
    branches: [main]
permissions:
  contents: read
jobs:
  gate:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
        python: ["3.11", "3.13"]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
      - run: python -m pip install -e ".[dev]"
      - if: github.event_name != 'push'
        uses: ./
        with:
          config: .github/suffice.toml
          output-dir: ${{ runner.temp }}/packet
          audit-share: 0.2
      - if: github.event_name == 'push'
        uses: ./actions/record
        with:
          config: .github/suffice.toml
          output-dir: ${{ runner.temp }}/packet
      - uses: actions/upload-artifact@v7
        if: ${{ !cancelled() }}
        with:
          name: suffice-${{ matrix.os }}-${{ matrix.python }}-${{ github.run_attempt }}
          path: ${{ runner.temp }}/packet
