"""Updates of variables given the allocations. Each takes an `Update` and a `Focus`."""
