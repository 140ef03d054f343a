# pre-commit sets VIRTUAL_ENV to the hook's own environment, which would hide the project's `.venv`.
- id: suffice
  name: suffice
  description: Run the tests that the staged change can affect, and the other checks.
  entry: >-
    python -P -c "import os, suffice.cli; del os.environ['VIRTUAL_ENV']; exit(suffice.cli.main())"
    run --base HEAD
  language: python
  pass_filenames: false
  always_run: true
  require_serial: true
- id: suffice-plan
  name: suffice plan
  description: Show the tests that the staged change can affect; runs no project code.
  entry: >- # a plan that is wide or may be short does not stop the commit
    python -P -c "import os, suffice.cli; del os.environ['VIRTUAL_ENV']; exit(suffice.cli.main() > 3)"
    plan --static --base HEAD --head INDEX
  language: python
  pass_filenames: false
  always_run: true
  verbose: true
