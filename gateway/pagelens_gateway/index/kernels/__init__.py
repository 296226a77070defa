"""The compiled loops. Importing this package loads Numba, which is slow, so only searches and upkeep do."""
