import sys
from pathlib import Path

import pytest

if __name__ == "__main__":
    here = str(Path(__file__).parent)
    sys.exit(
        pytest.main(
            [here, "--rootdir", here, "-c", "/dev/null", "-p", "no:cacheprovider", "--capture=sys", "-q", *sys.argv[1:]]
        )
    )
