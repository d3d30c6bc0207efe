"""Plumbing: atomic files, parallel tasks, progress, JIT caching and optional imports."""
