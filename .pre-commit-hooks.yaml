- id: suffice
  name: suffice
  description: Run the tests that the staged change can affect, and the other checks.
  entry: suffice run --base HEAD
  language: python
  pass_filenames: false
  always_run: true
  require_serial: true
- id: suffice-plan
  name: suffice plan
  description: Show the tests that the staged change can affect; runs no project code.
  entry: suffice plan --static --base HEAD --head INDEX
  language: python
  pass_filenames: false
  always_run: true
  verbose: true
