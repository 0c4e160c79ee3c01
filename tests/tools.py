"""Other people's programs that judge our files. `make tools` installs them."""

import os
from pathlib import Path

import pytest

TOOLS = Path(os.environ.get("TOOLS_PREFIX") or Path(__file__).parents[1] / ".tools")


def tool(relative):
    """Returns its path. CI installs it, so there its absence is a failure."""
    if not (path := TOOLS / relative).exists():
        if os.environ.get("CI_RUN"):
            pytest.fail(f"{path} is absent, and CI must run it", pytrace=False)
        pytest.skip(f"{path.name} is not installed; run `make tools`")
    return path
