"""Selection from source alone: a target is selected if a path of names leads from it to a change.

`changes` and `data` say where paths end, `graph` holds the paths, `state` adds those through
shared objects, and `select` puts them together. docs/static.md lists the assumptions.
"""
