"""asv imports only this directory, and the shared cases need the repository root."""

import sys
from pathlib import Path

# Last, so that fastnb is still the build that asv installed for the commit under test.
sys.path.append(str(Path(__file__).resolve().parents[2]))
