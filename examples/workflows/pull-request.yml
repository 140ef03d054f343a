# The gate. It reads the recording that default-branch.yml saves.
name: Gate
on:
  pull_request:
  merge_group:
permissions:
  contents: read
jobs:
  gate:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - run: python -m pip install -e . pytest # however you install your project
      - id: suffice
        uses: OWNER/suffice@main
        with:
          audit-share: 0.05
      - uses: actions/upload-artifact@v7
        if: ${{ !cancelled() && steps.suffice.outputs.packet }}
        with:
          name: suffice-${{ steps.suffice.outputs.job }}-${{ github.run_attempt }}
          path: ${{ steps.suffice.outputs.packet }}
