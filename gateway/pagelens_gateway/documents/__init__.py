"""Files to pages. `workers` runs the rest in processes of their own, since a decoder can crash or hang."""
