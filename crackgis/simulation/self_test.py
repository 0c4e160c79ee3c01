"""`self-test`: maps a tiny simulated flight, which loads every library that a real one needs."""

import tempfile
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

import crackgis
from crackgis.errors import InputError
from crackgis.segmentation.devices import choose_device, has_torch
from crackgis.simulation.flight import Flight, write_flight
from crackgis.simulation.scene import Cracking
from crackgis.simulation.truth import score

_FLIGHT = Flight(
    strips=2,
    photos_per_strip=3,
    size_px=(800, 600),
    focal_px=1200,
    cracking=Cracking(per_m2=8, width_mm=(1.0, 3.0), length_m=(0.25, 0.5), joint_spacing_m=None),
)
_LOADED_ON_DEMAND = ("pyogrio", "pillow_heif", "ssl")  # for a bridge file, a phone's photos and a cluster
_LEAST_SHARE = 0.7  # of the true length that is found, and of the length found that is true


@dataclass(frozen=True)
class SelfTest:
    """What a working installation can do."""

    version: str
    device: str
    torch: bool
    notes: tuple[str, ...]

    @property
    def text(self) -> str:
        """Returns the result in sentences."""
        runs = f"crackgis {self.version} works, on the {'CPU' if self.device == 'cpu' else 'GPU'}."
        return " ".join([runs, *self.notes, *["Training and GPUs need the extra crackgis[torch]."] * (not self.torch)])


def self_test(device: str = "auto") -> SelfTest:
    """Simulates, maps, reports and exports in a temporary folder, and raises an error unless the cracks are found."""
    with tempfile.TemporaryDirectory(prefix="crackgis-", ignore_cleanup_errors=True) as name:
        folder = Path(name)
        truth = write_flight(folder / "photos", _FLIGHT)
        crackgis.map_survey(folder / "photos", survey := folder / "trial.gpkg", device=device)
        if min((mapped := score(survey, truth)).found, mapped.real) < _LEAST_SHARE:
            raise InputError(
                f"This installation gives wrong results: it found {mapped.found:.0%} of a simulated deck's cracks, and "
                f"{mapped.real:.0%} of what it found is real. Install it again, into a new environment."
            )
        crackgis.report(survey, folder / "trial.pdf")
        crackgis.export(survey, folder / "trial.csv")
    for library in (*_LOADED_ON_DEMAND, *["torch"] * has_torch()):
        import_module(library)
    chosen = choose_device(device)
    return SelfTest(crackgis.__version__, chosen.name, has_torch(), chosen.notes)
