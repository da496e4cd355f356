"""jaxbayes beside its peers: answers first, then time. Run `python -m benchmarks`."""
