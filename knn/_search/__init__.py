"""The searchers, their one protocol, and the choice among them."""
