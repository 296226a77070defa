"""What a page looks like, and where on it a query matches."""
