"""The parts of `AsyncClient`, by what they work on."""
