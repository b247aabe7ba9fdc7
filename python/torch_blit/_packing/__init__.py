"""Weights that take fewer bytes on the host and over the link."""
