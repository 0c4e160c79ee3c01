"""Writes dist/crackgis_qgis.zip: the plugin, its README and licence, and the engine's wheel."""

import argparse
import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

import crackgis

ROOT = Path(__file__).parents[1]
PLUGIN = ROOT / "qgis_plugin/crackgis_qgis"
MOST_BYTES = 25 * 10**6  # the official repository's limit


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repository", default="https://example.org/crackgis", help="where the source is published")
    parser.add_argument("--email", default="crackgis@example.org")
    given = parser.parse_args()
    (target := ROOT / "dist/crackgis_qgis.zip").parent.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch, zipfile.ZipFile(target, "w", zipfile.ZIP_DEFLATED) as archive:
        # From a copy, since setuptools would put into the wheel whatever an earlier build left behind.
        for name in ("crackgis", "models"):
            shutil.copytree(ROOT / name, Path(scratch, name), ignore=shutil.ignore_patterns("__pycache__"))
        for name in ("pyproject.toml", "README.md", "LICENSE"):
            shutil.copy(ROOT / name, scratch)
        subprocess.run(
            [sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", "-w", scratch, scratch], check=True
        )
        own = sorted(path for path in PLUGIN.iterdir() if path.suffix in (".py", ".svg", ".md"))
        for path in [*own, ROOT / "LICENSE", *Path(scratch).glob("*.whl")]:
            archive.write(path, f"{PLUGIN.name}/{path.name}")
        metadata = (PLUGIN / "metadata.txt").read_text("utf-8").format(version=crackgis.__version__, **vars(given))
        archive.writestr(f"{PLUGIN.name}/metadata.txt", metadata)
    if target.stat().st_size > MOST_BYTES:
        sys.exit(f"{target} is over {MOST_BYTES // 10**6} MB.")
    print(f"Wrote {target} ({target.stat().st_size / 1e6:.1f} MB).")


if __name__ == "__main__":
    main()
