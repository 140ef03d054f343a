"""Selection from a recording.

A test behaves as it did when recorded until it executes a changed statement or reads a changed
value. So a diff marks statements and names (`changes`), marks spread to the units that executed
or mentioned them and on to what those produced (`reach`), and a run's own record shows what new
code really did (`waves`).
"""
