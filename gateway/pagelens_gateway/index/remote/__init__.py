"""The store that several gateways share: pages in Qdrant, and the copies of files in an S3 bucket."""
