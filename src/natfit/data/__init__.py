"""Where rows live: in memory, on a device or in Dask partitions."""
