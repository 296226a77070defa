"""What the two servers share: listening, keys, health, draining, logs, metrics and traces."""
