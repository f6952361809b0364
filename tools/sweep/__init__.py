"""Exports many programs once, and then lowers, runs and compares each. `./dev sweep` runs it."""
