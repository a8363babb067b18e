"""A search spread over a Dask cluster, whose driver owns the open boxes."""
