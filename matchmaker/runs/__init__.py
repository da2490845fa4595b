"""The stored run (docs/stored-run.md): `schema` is its shape, `writing` makes one, `reading` opens one."""
