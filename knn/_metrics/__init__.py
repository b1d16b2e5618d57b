"""The table of metrics, and the row maps behind some of them."""
