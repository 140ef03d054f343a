"""What a change reaches: pure functions from facts, diffs and recordings to plans."""
