"""Check, time, record and draw: what the benchmarks and the papers' experiments share."""
