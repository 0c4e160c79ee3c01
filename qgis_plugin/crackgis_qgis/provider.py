"""The Processing algorithms, for models, batch mode and qgis_process."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from qgis.core import (
    QgsProcessing,
    QgsProcessingAlgorithm,
    QgsProcessingContext,
    QgsProcessingException,
    QgsProcessingOutputFile,
    QgsProcessingOutputNumber,
    QgsProcessingOutputString,
    QgsProcessingParameterBoolean,
    QgsProcessingParameterCrs,
    QgsProcessingParameterDefinition,
    QgsProcessingParameterFile,
    QgsProcessingParameterFileDestination,
    QgsProcessingParameterMultipleLayers,
    QgsProcessingParameterNumber,
    QgsProcessingParameterRasterLayer,
    QgsProcessingParameterString,
    QgsProcessingProvider,
    QgsProject,
)
from qgis.PyQt.QtGui import QIcon

from . import engine
from .layers import reload
from .process import Cancelled, Failure
from .store import file_of, layers_of

_GPKG = "GeoPackage (*.gpkg)"
_ADVANCED = (
    "POSES",
    "SURFACE",
    "DISTANCE",
    "CONTROL",
    "SCALE_BARS",
    "GSD",
    "FOCAL_35MM",
    "INPUT_CRS",
    "CRS",
    "MODEL",
    "DEVICE",
)


def _file(name: str, words: str, optional: bool = True, kinds: str = "") -> Any:
    return QgsProcessingParameterFile(name, words, optional=optional, fileFilter=kinds)


def _amount(name: str, words: str) -> Any:
    kind = QgsProcessingParameterNumber.Type.Double
    return QgsProcessingParameterNumber(name, words, kind, optional=True, minValue=0)


def _standard() -> Any:
    words = "Standard (aashto, jtg-h21, mlit, eurocode2, or a TOML file)"
    return QgsProcessingParameterString("STANDARD", words, optional=True)


def _flight() -> list[Any]:
    folder = QgsProcessingParameterFile.Behavior.Folder
    return [
        QgsProcessingParameterFile("INPUT", "Folder of photos", folder, optional=True),
        QgsProcessingParameterRasterLayer("ORTHOMOSAIC", "Orthomosaic", optional=True),
        _standard(),
        _file("POSES", "Poses"),
        _file("SURFACE", "Surface (DSM or mesh)"),
        _amount("DISTANCE", "Distance to the surface, m"),
        _file("CONTROL", "Control points (gcp_list.txt)"),
        _file("SCALE_BARS", "Scale bars"),
        _amount("GSD", "Pixel size of square-on pictures, mm"),
        QgsProcessingParameterString("FACE", "Face (deck, wall or soffit)", optional=True),
        _amount("FOCAL_35MM", "Focal length as for 35 mm film, mm"),
        QgsProcessingParameterCrs("INPUT_CRS", "Input CRS", optional=True),
    ]


def _units() -> Any:
    return QgsProcessingParameterString("UNITS", "Units (metric or us)", optional=True)


def _overwrite() -> Any:
    return QgsProcessingParameterBoolean("OVERWRITE", "Replace an existing file", False)


class _Algorithm(QgsProcessingAlgorithm):
    """A parameter stands for the engine's option of the same name."""

    command = title = help = ""
    loads: str | None = None  # the layer of its output to put on the map
    outputs: tuple[tuple[Any, str, str], ...] = ()

    def parameters(self) -> list[Any]:
        raise NotImplementedError

    def name(self) -> str:
        return self.command

    def displayName(self) -> str:
        return self.title

    def shortHelpString(self) -> str:
        return self.help

    def createInstance(self) -> _Algorithm:
        return type(self)()

    def initAlgorithm(self, configuration: Any = None) -> None:
        for parameter in self.parameters():
            if parameter.name() in _ADVANCED:
                parameter.setFlags(parameter.flags() | QgsProcessingParameterDefinition.Flag.FlagAdvanced)
            self.addParameter(parameter)
        for kind, name, words in self.outputs:
            self.addOutput(kind(name, words))

    def prepareAlgorithm(self, parameters: dict[str, Any], context: Any, feedback: Any) -> bool:
        self.values = {each.name(): self._value(each, parameters, context) for each in self.parameterDefinitions()}
        output = self.values.get("OUTPUT")
        open_files = {found[0] for found in map(file_of, QgsProject.instance().mapLayers().values()) if found}
        if output and Path(output).resolve() in open_files:
            raise QgsProcessingException(f"{output} is open in QGIS. Remove its layers, or choose another output.")
        return True

    def processAlgorithm(self, parameters: dict[str, Any], context: Any, feedback: Any) -> dict[str, Any]:
        options = {name.lower().replace("_", "-"): value for name, value in self.values.items()}
        given = options.pop("input")
        paths = [
            path
            for path in (*(given if isinstance(given, list) else [given]), options.pop("orthomosaic", None))
            if path
        ]
        if not paths:
            raise QgsProcessingException("Give a folder of photos as INPUT, or an orthomosaic.")
        progress = engine.Progress()

        def follow(event: dict[str, Any]) -> None:
            if event["event"] == "progress":
                feedback.setProgress(progress.after(event))
            elif "text" in event:
                feedback.pushInfo(event["text"])

        options["progress"] = "json" if self.command in ("map", "check", "track") else None
        try:
            result = engine.call(self.command, paths, options, follow, feedback.isCanceled)
        except Cancelled:
            return {}
        except Failure as failure:
            feedback.pushDebugInfo(failure.details)
            raise QgsProcessingException(failure.message) from None
        output = self.values.get("OUTPUT")
        if output and self.loads and context.project() is not None:
            details = QgsProcessingContext.LayerDetails(
                f"{Path(output).stem} {self.loads}", context.project(), "OUTPUT"
            )
            context.addLayerToLoadOnCompletion(f"{output}|layername={self.loads}", details)
        return {**({"OUTPUT": output} if output else {}), **{name: result[name.lower()] for _, name, _ in self.outputs}}

    def _value(self, parameter: Any, parameters: dict[str, Any], context: Any) -> Any:
        name = parameter.name()
        if isinstance(parameter, QgsProcessingParameterFileDestination):
            return self.parameterAsFileOutput(parameters, name, context)
        if parameters.get(name) is None:
            return None
        if isinstance(parameter, QgsProcessingParameterMultipleLayers):
            return self.parameterAsFileList(parameters, name, context)
        if isinstance(parameter, QgsProcessingParameterRasterLayer):
            layer = self.parameterAsRasterLayer(parameters, name, context)
            return layer and layer.source()
        if isinstance(parameter, QgsProcessingParameterCrs):
            return engine.crs_text(self.parameterAsCrs(parameters, name, context))
        if isinstance(parameter, QgsProcessingParameterBoolean):
            return self.parameterAsBool(parameters, name, context)
        if isinstance(parameter, QgsProcessingParameterNumber):
            return self.parameterAsDouble(parameters, name, context)
        return self.parameterAsString(parameters, name, context)


class Map(_Algorithm):
    command, title, loads = "map", "Map cracks", "cracks"
    help = "Finds, measures and grades the cracks in a flight's photos or an orthomosaic."
    outputs = ((QgsProcessingOutputNumber, "CRACKS", "Cracks"), (QgsProcessingOutputNumber, "LENGTH_M", "Their length"))

    def parameters(self) -> list[Any]:
        return [
            *_flight(),
            _file("BRIDGE", "Bridge (axis and elements)"),
            _file("PREVIOUS", "Previous survey", kinds=_GPKG),
            QgsProcessingParameterString("DATE", "Date (YYYY-MM-DD)", optional=True),
            QgsProcessingParameterCrs("CRS", "Output CRS", optional=True),
            _file("MODEL", "Model"),
            QgsProcessingParameterString("DEVICE", "Device (auto, cpu, cuda or mps)", optional=True),
            _overwrite(),
            QgsProcessingParameterFileDestination("OUTPUT", "Survey", _GPKG),
        ]


class Check(_Algorithm):
    command, title = "check", "Check a flight"
    help = "Gives the RTK state, blur, exposure, gaps and the smallest visible crack, without searching for cracks."
    outputs = ((QgsProcessingOutputString, "TEXT", "Findings"),)

    def parameters(self) -> list[Any]:
        return _flight()


class Regrade(_Algorithm):
    command, title = "regrade", "Regrade a survey"
    help = "Grades a survey again in place: after edits made with QGIS's own tools, or by another standard or bridge."

    def parameters(self) -> list[Any]:
        return [
            _file("INPUT", "Survey", False, _GPKG),
            _standard(),
            _file("BRIDGE", "Bridge (axis and elements)"),
            QgsProcessingParameterString("STRUCTURE", "Structure, if the bridge file has several", optional=True),
        ]

    def initAlgorithm(self, configuration: Any = None) -> None:
        super().initAlgorithm(configuration)
        self.addOutput(QgsProcessingOutputFile("OUTPUT", "The same survey"))

    def prepareAlgorithm(self, parameters: dict[str, Any], context: Any, feedback: Any) -> bool:
        super().prepareAlgorithm(parameters, context, feedback)
        if any(layer.isModified() for layer in self._layers()):
            raise QgsProcessingException(f"{self.values['INPUT']} has unsaved edits. Save its layers first.")
        return True

    def processAlgorithm(self, parameters: dict[str, Any], context: Any, feedback: Any) -> dict[str, Any]:
        return {**super().processAlgorithm(parameters, context, feedback), "OUTPUT": self.values["INPUT"]}

    def postProcessAlgorithm(self, context: Any, feedback: Any) -> dict[str, Any]:
        for layer in self._layers():
            reload(layer)
        return {}

    def _layers(self) -> list[Any]:
        return layers_of(Path(self.values["INPUT"] or "").resolve())


class Track(_Algorithm):
    command, title, loads = "track", "Track growth", "changes"
    help = "Finds what changed over two or more surveys of one structure."

    def parameters(self) -> list[Any]:
        surveys = QgsProcessingParameterMultipleLayers("INPUT", "Surveys", QgsProcessing.SourceType.TypeFile)
        return [surveys, _overwrite(), QgsProcessingParameterFileDestination("OUTPUT", "Growth", _GPKG)]


class Report(_Algorithm):
    command, title = "report", "Write a report"
    help = "Writes the inspection report of a survey or of its growth, as PDF or HTML."

    def parameters(self) -> list[Any]:
        return [
            _file("INPUT", "Survey", False, _GPKG),
            QgsProcessingParameterString("TITLE", "Structure", optional=True),
            _units(),
            _overwrite(),
            QgsProcessingParameterFileDestination("OUTPUT", "Report", "PDF (*.pdf);;HTML files (*.html)"),
        ]


class Export(_Algorithm):
    command, title = "export", "Export cracks"
    help = "Writes DXF, CSV, Excel, GeoJSON or glTF, by the output's ending."

    def parameters(self) -> list[Any]:
        return [
            _file("INPUT", "Survey", False, _GPKG),
            QgsProcessingParameterString("FACE", "Only this face, such as F2", optional=True),
            QgsProcessingParameterString("LAYER", "Only this table, such as elements or defects", optional=True),
            _units(),
            QgsProcessingParameterBoolean("DECIMAL_COMMA", "Decimal commas in a CSV", False),
            _overwrite(),
            QgsProcessingParameterFileDestination(
                "OUTPUT", "Export", "DXF (*.dxf);;CSV (*.csv);;Excel (*.xlsx);;GeoJSON (*.geojson);;glTF (*.glb)"
            ),
        ]


class Provider(QgsProcessingProvider):
    def id(self) -> str:
        return "crackgis"

    def name(self) -> str:
        return "crackgis"

    def icon(self) -> QIcon:
        return QIcon(str(Path(__file__).with_name("icon.svg")))

    def loadAlgorithms(self) -> None:
        for algorithm in (Map, Check, Regrade, Track, Report, Export):
            self.addAlgorithm(algorithm())
