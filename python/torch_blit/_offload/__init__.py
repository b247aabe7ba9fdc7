"""Runs a model whose weights stay on the host. docs/architecture.md has a map of these files."""
