"""What the inspector says of a survey as a whole, and of the parts that it could not assess."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Particulars:
    """The facts and opinions that head a report. The fields have the names of their columns."""

    structure_name: str | None = None
    structure_number: str | None = None
    client: str | None = None
    inspector: str | None = None
    weather: str | None = None
    temperature_c: float | None = None
    findings: str | None = None
    recommendations: str | None = None
    logo: bytes | None = None  # a PNG or a JPEG

    def __bool__(self) -> bool:
        return any(value is not None for value in vars(self).values())

    def following(self, earlier: "Particulars") -> "Particulars":
        """Returns these, with what an earlier survey's say of the structure and the client where these are silent."""
        lasting = ("structure_name", "structure_number", "client", "logo")
        return Particulars(**vars(self) | {name: getattr(self, name) or getattr(earlier, name) for name in lasting})


@dataclass(frozen=True)
class Judgement:
    """The state that the inspector gives to the part of an element that the photos could not assess."""

    element: str
    severity: int
    scale: str  # the `Standard.scale` under which it was given, and under which alone it holds
    reason: str | None = None
