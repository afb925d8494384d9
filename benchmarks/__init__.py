"""geoknn beside its peers. `python -m benchmarks` runs every timing."""
