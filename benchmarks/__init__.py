"""Timings beside peers. `make bench` prints them all."""
