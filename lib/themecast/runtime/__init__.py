"""Files, buckets, publishing, locks and run records: how every step runs, on any storage."""
