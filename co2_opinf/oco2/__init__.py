"""All that knows OCO-2: the archive, the cache, the granules and the synthetic record."""
