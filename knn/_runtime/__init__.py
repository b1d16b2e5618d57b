"""What every room needs to run: errors, checks, threads, limits, and the kernels' bindings."""
