"""Storage and scoring. The rest of the gateway sees only `store`."""
