"""The store on the gateway's own disk: a SQLite catalog beside memory-mapped segments of vectors."""
