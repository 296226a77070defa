"""The `pagelens.v1` contracts, and the code that every program needs in order to speak them."""
