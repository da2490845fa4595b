"""Many runs: compare, sweep and their report."""
