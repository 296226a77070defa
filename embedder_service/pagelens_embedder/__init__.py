"""The embedder: a stateless gRPC server that batches inputs for one model."""
