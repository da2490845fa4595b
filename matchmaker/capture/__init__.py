"""A real pool, saved in a folder: `survey` asks HTCondor's tools, `saving` writes, and `folder` reads."""
