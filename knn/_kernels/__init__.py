"""What the k-d tree and the distance loops stand on. It knows nothing of Python objects."""
