"""One self-contained HTML page on a stored run, or on a comparison of two."""
