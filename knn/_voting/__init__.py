"""From neighbours to predictions, scores and explanations."""
