name: Suffice check
description: Hold a plan against the JUnit XML of a full run.
inputs:
  plan:
    description: A packet's folder, or the output of `suffice plan --json`.
    required: true
  junit:
    description: The full run's JUnit XML. One path or pattern on each line.
    required: true
  baseline:
    description: The same from before the change. Without it, every failure counts as new.
  compare:
    description: Other tools' selective runs. One NAME=FILE on each line.
  may-be-absent:
    description: Tests that the full run leaves out on purpose. One pattern on each line.
  working-directory:
    description: The project's folder.
    default: .
  python:
    description: A Python 3.11 or later for Suffice itself. Tests use the project's own.
    default: python
outputs:
  audit:
    description: no-miss, miss or failed.
    value: ${{ steps.run.outputs.audit }}
runs:
  using: composite
  steps:
    - name: Install Suffice
      id: install
      shell: bash
      env:
        SUFFICE_INPUT_PYTHON: ${{ inputs.python }}
      run: '"$SUFFICE_INPUT_PYTHON" -I "$GITHUB_ACTION_PATH/../steps/install.py"'
    - name: Check the plan
      id: run
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        SUFFICE_INPUT_PYTHON: ${{ steps.install.outputs.python }}
        SUFFICE_INPUT_PLAN: ${{ inputs.plan }}
        SUFFICE_INPUT_JUNIT: ${{ inputs.junit }}
        SUFFICE_INPUT_BASELINE: ${{ inputs.baseline }}
        SUFFICE_INPUT_COMPARE: ${{ inputs.compare }}
        SUFFICE_INPUT_MAY_BE_ABSENT: ${{ inputs.may-be-absent }}
      run: '"$SUFFICE_INPUT_PYTHON" -E "$GITHUB_ACTION_PATH/../steps/check.py"'
