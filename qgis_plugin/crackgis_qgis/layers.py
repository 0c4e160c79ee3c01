"""Putting a survey or its growth on the map, grouped and styled."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from qgis.core import (
    QgsCategorizedSymbolRenderer,
    QgsMapLayer,
    QgsPalLayerSettings,
    QgsProject,
    QgsProperty,
    QgsRendererCategory,
    QgsRuleBasedRenderer,
    QgsSettings,
    QgsSymbolLayer,
    QgsTextBufferSettings,
    QgsTextFormat,
    QgsVectorLayer,
    QgsVectorLayerSimpleLabeling,
)
from qgis.PyQt.QtCore import Qt

from .images import face_image
from .store import Store, file_of, loaded

# From the top down: its table, its title, and whether it starts visible.
_LAYERS = (
    ("cracks", "Cracks", True),
    ("defects", "Other defects", True),
    ("new_stretches", "New stretches", True),
    ("changes", "Changes", False),
    ("off_structure", "Off the structure", False),
    ("bridge_axis", "Axis", True),
    ("bridge_elements", "Elements", True),
    ("photos", "Camera positions", False),
    ("faces", "Faces", False),
    ("coverage", "Coverage", True),
)
_VISIBLE = {name: visible for name, _, visible in _LAYERS}
_UNEDITED = {"photos", "faces", "coverage"}
_LABELS_FROM_SCALE = 60
_WAL = "qgis/walForSqlite3"
_PEN_MM = 'min(0.35 + 0.22 * coalesce("width_max_mm", 1), 1.6)'


def show(store: Store) -> QgsVectorLayer:
    """Returns its cracks, or for a result of `track` its changes. One that is on the map already is not added again."""
    main = "cracks" if store.is_survey else "changes"
    if present := loaded(store.path, main):
        return present[0]
    project = QgsProject.instance()
    group = project.layerTreeRoot().insertGroup(0, store.path.stem)

    for name in (name for name, *_ in _LAYERS if name in store.tables):
        layer = _styled(store, name)
        if name == main and not project.mapLayers():
            project.setCrs(layer.crs())
        _add(group, layer, _VISIBLE[name] or name == main).setExpanded(name == main)
    decks = "SELECT face_id FROM faces WHERE face = 'deck' AND shape != 'cylinder'"
    for (face_id,) in store.sql(decks) if store.is_survey else ():
        if (raster := face_image(store, face_id, f"Orthomosaic {face_id}", in_plan=True)) is not None:
            _add(group, raster, True)
    return loaded(store.path, main)[0]


def follow_file(store: Store) -> None:
    """Has the map show what the engine has written. A layer that is only there while it has rows comes and goes."""
    project, before = QgsProject.instance(), set(store.tables)
    store.reread()
    layers: dict[str, list[QgsVectorLayer]] = {}
    for layer in project.mapLayers().values():
        if (file := file_of(layer)) and file[0] == store.path and file[1] in (before | store.tables) - _UNEDITED:
            layers.setdefault(file[1], []).append(layer)
    for name, own in layers.items():
        for layer in own:
            if name in store.tables:
                reload(layer)
            else:
                project.removeMapLayer(layer.id())
    main = next(iter(layers.get("cracks" if store.is_survey else "changes", ())), None)
    if main is None or (node := project.layerTreeRoot().findLayer(main)) is None:
        return
    for name, *_ in _LAYERS:
        if name in store.tables - before and not layers.get(name):
            above = [*_VISIBLE][: [*_VISIBLE].index(name)]
            files = [file_of(each.layer()) for each in node.parent().findLayers()]
            place = sum(file is not None and file[0] == store.path and file[1] in above for file in files)
            _add(node.parent(), _styled(store, name), _VISIBLE[name], min(place, len(node.parent().children())))


def reload(layer: QgsVectorLayer) -> None:
    """Reads a layer's file again, and keeps its selection."""
    selected = layer.selectedFeatureIds()
    layer.reload()
    layer.selectByIds(selected)
    layer.triggerRepaint()


def _styled(store: Store, name: str) -> QgsVectorLayer:
    layer = store.layer(name, next(title for table, title, _ in _LAYERS if table == name))
    if name == "cracks":
        kinds = {kind for (kind,) in store.sql("SELECT face FROM faces")}
        dress(layer, store, "face = 'deck'" if kinds > {"deck"} else "true")
    if name == "defects":
        dress_defects(layer)
    return layer


def _add(group: Any, layer: QgsMapLayer, visible: bool, place: int = -1) -> Any:
    QgsProject.instance().addMapLayer(layer, False)
    node = group.insertLayer(place, layer)
    node.setItemVisibilityChecked(visible)
    node.setExpanded(False)
    return node


def dress_defects(layer: QgsVectorLayer, like: QgsVectorLayer | None = None) -> None:
    """Labels each defect with its true area, and draws them `like` those of another layer."""
    if like is not None:
        layer.setRenderer(like.renderer().clone())
    words = """concat("defect_id", ' ', replace("kind", '_', ' '), ', ' || format_number("area_m2", 3) || ' m²')"""
    label = haloed_label(words, 8)
    label.placement = QgsPalLayerSettings.Placement.OutsidePolygons
    label.scaleVisibility, label.minimumScale = like is None, 4 * _LABELS_FROM_SCALE
    layer.setLabeling(QgsVectorLayerSimpleLabeling(label))
    layer.setLabelsEnabled(True)


def dress(layer: QgsVectorLayer, store: Store, in_view: str | None = None) -> None:
    """Adds what a style stored for every version of QGIS cannot safely hold: pens by width, and labels.

    On a map, `in_view` picks the cracks that it shows truly. Those under the deck are drawn faintly, and not labelled.
    """
    source = file_of(layer)
    if isinstance(layer.renderer(), QgsRuleBasedRenderer) and source and store.has_own_style(source[1]):
        _by_category(layer, in_view or "true")
    label = haloed_label("""concat("crack_id", '  ' || format_number("width_max_mm", 2) || ' mm')""", 8)
    label.placement = QgsPalLayerSettings.Placement.Line
    label.scaleVisibility, label.minimumScale = in_view is not None, _LABELS_FROM_SCALE
    label.dataDefinedProperties().setProperty(
        QgsPalLayerSettings.Property.Show, QgsProperty.fromExpression(in_view or "true")
    )
    layer.setLabeling(QgsVectorLayerSimpleLabeling(label))
    layer.setLabelsEnabled(True)


def haloed_label(expression: str, size_pt: float) -> QgsPalLayerSettings:
    label, text, halo = QgsPalLayerSettings(), QgsTextFormat(), QgsTextBufferSettings()
    halo.setEnabled(True)
    halo.setSize(0.8)
    text.setSize(size_pt)
    text.setBuffer(halo)
    label.setFormat(text)
    label.fieldName, label.isExpression = expression, True
    return label


def _by_category(layer: QgsVectorLayer, in_view: str) -> None:
    """Redraws the stored rules as categories, which cost one expression a crack and not one for each rule."""
    rules = layer.renderer().rootRule().children()
    if [rule.ruleKey() for rule in rules[-2:]] != ["rejected", "ungraded"]:
        return
    values: list[Any] = [*(int(rule.ruleKey()) for rule in rules[:-2]), -1, ""]
    severity = (
        'coalesce("severity_override", "severity")' if "severity_override" in layer.fields().names() else '"severity"'
    )
    categories = [QgsRendererCategory(value, rule.symbol().clone(), rule.label()) for value, rule in zip(values, rules)]
    pen_mm = _PEN_MM if in_view == "true" else f"if({in_view}, {_PEN_MM}, 0.12)"
    for category in categories[:-2]:
        pen = category.symbol().symbolLayer(0)
        pen.setDataDefinedProperty(QgsSymbolLayer.Property.PropertyStrokeWidth, QgsProperty.fromExpression(pen_mm))
        # Round ones take a quarter of the time of drawing a large survey.
        pen.setPenJoinStyle(Qt.PenJoinStyle.BevelJoin)
        pen.setPenCapStyle(Qt.PenCapStyle.SquareCap)
    layer.setRenderer(QgsCategorizedSymbolRenderer(f"""if("review" = 'rejected', -1, {severity})""", categories))


def set_filter(layer: QgsVectorLayer, where: str) -> bool:
    """False while the layer is being edited."""
    # QGIS would turn the file to WAL mode for a moment, in which its own count of the features fails.
    settings, file = QgsSettings(), file_of(layer)
    uses_wal = settings.value(_WAL, True, bool)
    settings.setValue(_WAL, uses_wal and file is not None and Path(f"{file[0]}-wal").exists())
    try:
        return layer.setSubsetString(where)
    finally:
        settings.setValue(_WAL, uses_wal)


def zoom_to(canvas: Any, layer: QgsVectorLayer, extent: Any, margin: float) -> None:
    extent = canvas.mapSettings().layerExtentToOutputExtent(layer, extent)
    extent.grow(margin * max(extent.width(), extent.height()))
    canvas.setExtent(extent)
    canvas.refresh()
