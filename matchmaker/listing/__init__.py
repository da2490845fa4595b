"""The listings of condor_status, condor_q, condor_history and condor_userprio.

`table` selects ads and evaluates columns for all four; the other modules hold each tool's views.
"""
