"""The benchmarks behind `make bench`. docs/benchmarks.md explains the method."""
