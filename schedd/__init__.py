"""An access point in virtual time."""
