"""Corners of the startd and schedd, from HTCondor's source and from the dumps of a real pool."""

import pytest

from tests.matchmaker.pool.rig import Rig

ONE_SLOT = "NUM_SLOTS_TYPE_1 = 1\n"
