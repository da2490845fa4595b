"""What goes wrong in a pool: runs that fail, and machines that vanish."""
