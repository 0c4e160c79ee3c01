"""The commands and their arguments."""

import argparse
from collections.abc import Callable
from pathlib import Path

import crackgis

_DEVICE_HELP = "auto, cpu, cuda or mps (default: auto)"
_VERBOSE_HELP = "log each step to standard error"


def build_parser() -> argparse.ArgumentParser:
    """Returns the parser of the whole command line. Each option's name is that of the Python argument."""
    parser = argparse.ArgumentParser("crackgis", description=crackgis.__doc__)
    parser.add_argument("--version", action="version", version=f"crackgis {crackgis.__version__}")
    parser.add_argument("-v", "--verbose", action="store_true", help=_VERBOSE_HELP)
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str) -> argparse.ArgumentParser:
        own = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        # A default here would overwrite the flag that was given before the command's name.
        own.add_argument("-v", "--verbose", action="store_true", default=argparse.SUPPRESS, help=_VERBOSE_HELP)
        return own

    add = command("map", "Map the cracks of one survey, or of every survey in an archive.").add_argument
    add("inputs", nargs="+", type=Path, metavar="INPUT", help="photos, folders, an orthomosaic, or an archive's plan")
    add("-o", "--output", required=True, type=Path, metavar="NAME.gpkg", help="for an archive, a folder")
    _geometry_options(add)
    _assessment_options(add)
    add("--previous", type=Path, metavar="OLD.gpkg", help="the last survey, whose IDs and reviews are kept")
    add("--date", metavar="YYYY-MM-DD", help="the survey's date (default: from the photos' tags)")
    add("--crs", help="of the output (default: the UTM zone, or the orthomosaic's own)")
    add("--ortho-gsd", type=float, metavar="MM", help="the orthomosaic's pixel size (default: twice the photos')")
    add("--no-ortho", action="store_true", help="write no orthomosaic")
    _model_options(add)
    add("--workers", type=int, metavar="N", help="cores to use (default: all, up to 8)")
    add("--scheduler", metavar="ADDRESS", help="a Dask cluster that sees the same files, or threads or processes")
    add("--overwrite", action="store_true", help="replace an existing GeoPackage, keeping its reviews")
    add("--dropped", type=Path, metavar="FILE.geojson", help="list the candidate cracks that were dropped, and why")
    add("--only-finished", action="store_true", help="index the surveys' GeoPackages in an archive, and map nothing")
    add("--dry-run", action="store_true", help="say what would be mapped, and write only an archive's plan")
    add("--progress", choices=("bar", "json", "none"), default="bar", help="json prints one object a line")

    add = command("check", "Judge a flight's photos before leaving the site.").add_argument
    add("inputs", nargs="+", type=Path, metavar="INPUT", help="photos, folders of photos, or an orthomosaic")
    _geometry_options(add)
    add("--standard", metavar="NAME", help="whose first limit the photos should show (default: aashto)")
    add("--workers", type=int, metavar="N", help="cores to use (default: all, up to 8)")
    add("--progress", choices=("bar", "json", "none"), default="bar", help="json prints one object a line")

    add = command("regrade", "Grade a survey again, after a review or by another standard or bridge.").add_argument
    add("survey", type=Path, metavar="NAME.gpkg", help="a survey or an index; it is changed in place")
    _assessment_options(add)

    add = command("trace", "Measure a crack that was drawn roughly, and print it as JSON.").add_argument
    add("survey", type=Path, metavar="NAME.gpkg", help="it is not changed")
    add("--face", required=True, metavar="ID", help="such as F1")
    add("--points", required=True, metavar="JSON", help="[[x, y], ...]: on the map for a deck, else in its image")

    command("edit", "Edit surveys for the QGIS plugin: a JSON request on each line of input, and a reply to each.")

    add = command("track", "Find what changed over two or more surveys.").add_argument
    add("surveys", nargs="+", type=Path, metavar="SURVEY.gpkg", help="in any order")
    add("-o", "--output", required=True, type=Path, metavar="NAME.gpkg", help="the GeoPackage to write")
    add("--overwrite", action="store_true", help="replace an earlier result of track")
    add("--progress", choices=("bar", "json", "none"), default="bar", help="json prints the result as one object")

    add = command("describe", 'Keep in a survey what its report should say. An empty "" clears an entry.').add_argument
    add("survey", type=Path, metavar="NAME.gpkg", help="it is changed in place")
    for name in ("structure-name", "structure-number", "client", "inspector", "weather", "findings", "recommendations"):
        add(f"--{name}", metavar="TEXT")
    add("--temperature", metavar="18C", help="the air's, in C or F. Write one below zero as --temperature=-5C")
    add("--logo", metavar="FILE", help="a picture for the first page")
    add(
        "--judge",
        nargs=2,
        action="append",
        metavar=("ELEMENT", "STATE"),
        help='gives a state to what was not assessable, such as: Deck "CS1: sounded by hand"',
    )

    add = command("report", "Write the inspection report, as PDF or HTML.").add_argument
    add("survey", type=Path, metavar="NAME.gpkg", help="a survey, the result of track, or an archive's index")
    add("-o", "--output", required=True, type=Path, metavar="NAME.pdf", help="or NAME.html")
    add("--units", metavar="us", help="inches and feet")
    add("--title", help="(default: the structure's name, or else the file's)")
    add("--overwrite", action="store_true", help="replace an existing file")

    add = command("export", "Write the cracks for CAD, a spreadsheet or the web.").add_argument
    add("survey", type=Path, metavar="NAME.gpkg", help="a survey, the result of track, or an archive's index")
    add(
        "-o", "--output", required=True, type=Path, metavar="FILE", help="ending in .dxf, .csv, .xlsx, .geojson or .glb"
    )
    add("--face", metavar="ID", help="only this face, such as F2")
    add("--layer", metavar="NAME", help="cracks (default), changes, defects, quantities, elements or photos")
    add("--units", metavar="us", help="inches and feet, with the quantities of elements in whole units")
    add("--decimal-comma", action="store_true", help="for an Excel that writes 1,5: semicolons between the columns")
    add("--overwrite", action="store_true", help="replace an existing file")

    command("clear-cache", "Remove the unfinished work of runs that were stopped.")

    add = command("demo", "Simulate a flight round a girder bridge and map it.").add_argument
    add("-o", "--output", type=Path, default=Path("demo"), metavar="DIR", help="the folder to use (default: demo)")
    add("--next-year", action="store_true", help="write the photos of the same bridge a year later, and map nothing")

    add = command("self-test", "Map a tiny simulated flight, to show that this installation works.").add_argument
    add("--device", default="auto", help=_DEVICE_HELP)
    add("--progress", choices=("json", "none"), default="none", help="json prints the result as one object")

    add = command("train", "Train or fine-tune a model, on labelled images or on a survey's review.").add_argument
    _data_options(add, "reviewed surveys (NAME.gpkg), or sets of images with masks or Labelme files")
    add("-o", "--output", required=True, type=Path, metavar="FILE", help="the model file to write")
    add("--network", metavar="NAME", help="default, unet, cfm-net, bc-dunet or structure-filter")
    add("--width", type=int, metavar="N", help="channels at the finest level (default: 32; the papers' networks 64)")
    add("--without", nargs="+", default=[], metavar="MODULE", help="cbam, gff, mgmsib; or dcfem, bem, cam")
    add("--from", dest="start_from", metavar="MODEL", help="fine-tune this file, or a shipped model such as default")
    add("--recipe", metavar="NAME", help="centrelines (default), masks, or a paper's: cfm-net, bc-dunet")
    add("--backgrounds", nargs="+", default=[], type=Path, metavar="DIR", help="folders of images without cracks")
    add("--steps", type=int, metavar="N", help="batches to train on (default: 4000, or the paper's epochs)")
    add("--epochs", type=int, metavar="N", help="passes over the data, in place of --steps")
    add("--minutes", type=float, metavar="N", help="the longest to train on a survey's review (default: 4)")
    add("--batch", type=int, metavar="N", help="tiles in a batch (default: the recipe's)")
    add("--tile", type=int, metavar="PX", help="their side (default: the recipe's)")
    add("--precision", choices=("auto", "bf16", "fp32"), default="auto", help="auto mixes in bf16 where it is fast")
    add("--seed", type=int, default=0, metavar="N", help="for the first weights and the tiles (default: 0)")
    add("--device", default="auto", help=_DEVICE_HELP)
    add("--overwrite", action="store_true", help="replace an existing model file")
    add("--progress", choices=("bar", "json", "none"), default="bar", help="json prints one object a line")

    add = command("evaluate", "Score a model on labelled images.").add_argument
    _data_options(add, "sets of images with masks or Labelme files")
    add("--split", choices=("train", "val", "test"), help="(default: test, or val in a set without one)")
    _model_options(add)
    add("--sheet", type=Path, metavar="FILE", help="draw the worst cases into this picture")
    add("--json", action="store_true", help="print one JSON object for each set")
    return parser


def _assessment_options(add: Callable[..., object]) -> None:
    add("--standard", metavar="NAME", help="aashto (default), jtg-h21, mlit or eurocode2, with -prestressed; or a file")
    add("--bridge", type=Path, metavar="FILE", help="the axis and named elements, from any GIS")
    add("--structure", metavar="NAME", help="which one, if the bridge file has several")


def _geometry_options(add: Callable[..., object]) -> None:
    add("--poses", type=Path, metavar="FILE", help="from OpenDroneMap, Metashape, Pix4D or COLMAP, or DJI's .MRK")
    add("--surface", type=Path, metavar="FILE", help="a DSM or a mesh of the structure")
    add("--distance", type=float, metavar="METRES", help="camera to surface, where positions give no scale")
    add("--control", type=Path, metavar="FILE", help="control points, as OpenDroneMap's gcp_list.txt")
    add("--scale-bars", type=Path, metavar="FILE", help="a table with the columns photo,x1,y1,x2,y2,length_m")
    add("--gsd", type=float, metavar="MM", help="the pixel size of square-on photos, or of a picture with no place")
    add("--face", metavar="KIND", help="deck, wall or soffit: what an orthomosaic or photos with no gimbal show")
    add("--focal-35mm", type=float, metavar="MM", help="the focal length, where the tags give none that can be used")
    add("--input-crs", metavar="CRS", help="of the RTK fix, poses or control, or an orthomosaic that names none")


def _data_options(add: Callable[..., object], kinds: str) -> None:
    add("--data", nargs="+", required=True, type=Path, metavar="PATH", help=kinds)
    add("--label", nargs="+", default=[], metavar="NAME", help="the Labelme labels that mean a crack")


def _model_options(add: Callable[..., object]) -> None:
    add("--model", metavar="MODEL", help="default, cfm-net, bc-dunet, or a file from `crackgis train`")
    add("--device", default="auto", help=_DEVICE_HELP)
    add("--tiling", default="seamless", metavar="NAME", help="seamless (default), or cfm-net for that paper's")
    add("--no-structure-filter", action="store_true", help="search sky, water and vegetation too")
