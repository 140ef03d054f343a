"""Sources of evidence, and the decision over them."""
