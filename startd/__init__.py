"""An execute machine in virtual time."""
