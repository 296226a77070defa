"""The gateway: documents in, pages ranked. A CPU process that never imports torch."""
