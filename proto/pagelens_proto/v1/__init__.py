"""Stubs written by proto/generate.py."""
