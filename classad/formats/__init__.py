"""Ads in files: the old (-long), new, JSON and XML forms."""
