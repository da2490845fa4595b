"""One scenario over many settings and seeds, on any executor."""
