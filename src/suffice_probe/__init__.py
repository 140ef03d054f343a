"""The recorder that runs inside the user's interpreter: the standard library and pytest only.

`boot/sitecustomize.py` starts it in every Python process below a run. A pytest process divides
what it sees into units and writes one part at the end. Any other process is a child: it keeps a
journal as it goes, so that nothing is lost when it is killed.

Suites patch `os`, `time` and `open`, so these modules take what they need when they load.
"""
