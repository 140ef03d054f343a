name: Suffice
description: Run the tests that a change can affect, with the project's other checks, and decide.
branding:
  icon: check-circle
  color: green
inputs:
  audit-share:
    description: The share of pull requests, from 0 to 1, on which everything runs to audit the plan.
    default: "0"
  fail-on-review:
    description: Whether REVIEW_REQUIRED fails the step.
    default: "true"
  name:
    description: Tells apart jobs with the same system and Python. Gate and record must agree on it.
    default: tests
  working-directory:
    description: The project's folder.
    default: .
  output-dir:
    description: Where the packet goes. By default, a folder in the runner's temporary space.
  config:
    description: A configuration file other than the project's own.
  pytest-args:
    description: Arguments for pytest. Gate and record must agree on them.
  base:
    description: What the change is compared with. By default it follows from the event.
  shard:
    description: Run part I of N, written I/N.
  merge:
    description: Run no tests, and join the shards' packets in this folder.
  python:
    description: A Python 3.11 or later for Suffice itself. Tests use the project's own.
    default: python
outputs:
  decision:
    description: PASS, FAIL, REVIEW_REQUIRED or INSUFFICIENT_EVIDENCE.
    value: ${{ steps.run.outputs.decision }}
  audit:
    description: no-miss, miss, caught, failed or unaudited.
    value: ${{ steps.run.outputs.audit }}
  packet:
    description: The packet's folder.
    value: ${{ steps.run.outputs.packet }}
  digest:
    description: The packet's digest, for `suffice replay --expect`.
    value: ${{ steps.run.outputs.digest }}
  evidence-json:
    description: The path of evidence.json.
    value: ${{ steps.run.outputs.evidence-json }}
  evidence-md:
    description: The path of evidence.md.
    value: ${{ steps.run.outputs.evidence-md }}
  junit:
    description: The path of the JUnit XML.
    value: ${{ steps.run.outputs.junit }}
  job:
    description: The name, system and Python of this job, fit for an artifact's name.
    value: ${{ steps.prepare.outputs.job }}
runs:
  using: composite
  steps:
    - name: Install Suffice
      id: install
      shell: bash
      env:
        SUFFICE_INPUT_PYTHON: ${{ inputs.python }}
      run: '"$SUFFICE_INPUT_PYTHON" -I "$GITHUB_ACTION_PATH/actions/steps/install.py"'
    - name: Find the base
      id: prepare
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        SUFFICE_INPUT_PYTHON: ${{ steps.install.outputs.python }}
        SUFFICE_INPUT_NAME: ${{ inputs.name }}
        SUFFICE_INPUT_CONFIG: ${{ inputs.config }}
        SUFFICE_INPUT_PYTEST_ARGS: ${{ inputs.pytest-args }}
        SUFFICE_INPUT_BASE: ${{ inputs.base }}
        SUFFICE_INPUT_SHARD: ${{ inputs.shard }}
      run: '"$SUFFICE_INPUT_PYTHON" -E "$GITHUB_ACTION_PATH/actions/steps/gate.py" prepare'
    - name: Restore the recording
      id: restore
      uses: actions/cache/restore@v5
      with:
        path: ${{ steps.prepare.outputs.state }}
        key: ${{ steps.prepare.outputs.key }}
        restore-keys: ${{ steps.prepare.outputs.restore-keys }}
    - name: Run the gate
      id: run
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        SUFFICE_INPUT_PYTHON: ${{ steps.install.outputs.python }}
        SUFFICE_INPUT_OUTPUT_DIR: ${{ inputs.output-dir }}
        SUFFICE_INPUT_CONFIG: ${{ inputs.config }}
        SUFFICE_INPUT_PYTEST_ARGS: ${{ inputs.pytest-args }}
        SUFFICE_INPUT_SHARD: ${{ inputs.shard }}
        SUFFICE_INPUT_MERGE: ${{ inputs.merge }}
        SUFFICE_INPUT_AUDIT_SHARE: ${{ inputs.audit-share }}
        SUFFICE_INPUT_FAIL_ON_REVIEW: ${{ inputs.fail-on-review }}
        SUFFICE_INPUT_JOB: ${{ steps.prepare.outputs.job }}
        SUFFICE_INPUT_BASE: ${{ steps.prepare.outputs.base }}
        SUFFICE_INPUT_WHY: ${{ steps.prepare.outputs.why }}
        SUFFICE_INPUT_RESTORED: ${{ steps.restore.outputs.cache-matched-key }}
      run: '"$SUFFICE_INPUT_PYTHON" -E "$GITHUB_ACTION_PATH/actions/steps/gate.py" gate'
    - name: Save the recording
      if: ${{ !cancelled() && steps.prepare.outputs.save == 'true' }}
      uses: actions/cache/save@v5
      with:
        path: ${{ steps.prepare.outputs.state }}
        key: ${{ steps.prepare.outputs.key }}
