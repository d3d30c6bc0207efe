"""Readers of labelled datasets, one module for each layout."""
