"""Copies that run beside the program, and what is built on them."""
