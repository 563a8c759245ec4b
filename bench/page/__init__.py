"""Measures Tilefold, and writes docs/performance.md and its chart. `tools/bench page` runs it."""
