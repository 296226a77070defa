"""Answers from a language model that is shown the pages which a search finds."""
