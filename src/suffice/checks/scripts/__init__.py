"""Scripts that run in the project's interpreter, which may be older or newer than ours.

Each reads a question in JSON from the file named by its argument, and leaves its answer there.
They import nothing from Suffice.
"""
