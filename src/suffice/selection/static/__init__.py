"""Selection from source alone: a target is selected if a path of names leads from it to a change.

    links, graph                 who mentions whom
    changes, surfaces, starts    which definitions, docstrings and annotations changed
    layout, data                 what other files are, and who reads them
    state, calls, effects        paths through shared objects
    libraries                    paths through libraries and data files
    marks, select, order         following the paths, and what the selected tests rely on

docs/static.md lists the assumptions.
"""
