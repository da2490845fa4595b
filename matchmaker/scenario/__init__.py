"""The scenario file (docs/scenario.md): `model` is its shape, `reading` reads it and `player` plays it."""
