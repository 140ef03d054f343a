name: Suffice report
description: Add up recent packets, comment on one issue, and open an issue for each new miss.
inputs:
  days:
    description: How far back to look.
    default: "30"
  prefix:
    description: The start of the names of the artifacts that hold packets.
    default: suffice-
  label:
    description: The label by which the action finds its issues again.
    default: suffice
  token:
    description: It must be able to read actions and write issues.
    default: ${{ github.token }}
  python:
    description: A Python 3.11 or later for Suffice itself. Tests use the project's own.
    default: python
outputs:
  misses:
    description: The number of changes with a miss.
    value: ${{ steps.run.outputs.misses }}
  issue:
    description: The number of the issue that has the report.
    value: ${{ steps.run.outputs.issue }}
runs:
  using: composite
  steps:
    - name: Install Suffice
      id: install
      shell: bash
      env:
        SUFFICE_INPUT_PYTHON: ${{ inputs.python }}
      run: '"$SUFFICE_INPUT_PYTHON" -I "$GITHUB_ACTION_PATH/../steps/install.py"'
    - name: Gather and report
      id: run
      shell: bash
      env:
        SUFFICE_INPUT_PYTHON: ${{ steps.install.outputs.python }}
        SUFFICE_INPUT_DAYS: ${{ inputs.days }}
        SUFFICE_INPUT_PREFIX: ${{ inputs.prefix }}
        SUFFICE_INPUT_LABEL: ${{ inputs.label }}
        SUFFICE_INPUT_TOKEN: ${{ inputs.token }}
      run: '"$SUFFICE_INPUT_PYTHON" -E "$GITHUB_ACTION_PATH/../steps/report.py"'
