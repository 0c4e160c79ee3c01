"""An A3 sheet of a survey's plan, as a QGIS layout that the user can go on editing."""

from __future__ import annotations

from itertools import count
from typing import Any

from qgis.core import (
    QgsLayoutItemLabel,
    QgsLayoutItemLegend,
    QgsLayoutItemMap,
    QgsLayoutItemPage,
    QgsLayoutItemScaleBar,
    QgsLayoutPoint,
    QgsLayoutSize,
    QgsPrintLayout,
    QgsProject,
    QgsTextFormat,
    QgsVectorLayer,
)
from qgis.PyQt.QtGui import QFont

from .store import Store

_LIVE_SCALE = "\n1 : [% format_number(map_get(item_variables('plan'), 'map_scale'), 0) %] on A3. Grid north is up."
_SCALES = [step * 10**power for power in range(5) for step in (1, 2, 2.5, 5)]


def print_layout(store: Store, cracks: QgsVectorLayer, title: str) -> QgsPrintLayout:
    project = QgsProject.instance()
    layout = QgsPrintLayout(project)
    layout.initializeDefaults()
    layout.pageCollection().page(0).setPageSize("A3", QgsLayoutItemPage.Orientation.Landscape)
    names = (title if n == 1 else f"{title} ({n})" for n in count(1))
    layout.setName(next(name for name in names if project.layoutManager().layoutByName(name) is None))

    def place(item: Any, left: float, top: float, width: float, height: float) -> Any:
        layout.addLayoutItem(item)
        item.attemptMove(QgsLayoutPoint(left, top))
        item.attemptResize(QgsLayoutSize(width, height))
        return item

    def write(text: str, points: int, top: float, height: float, ending: str = "") -> None:
        label = QgsLayoutItemLabel(layout)
        label.setText(text.replace("[%", "[ %") + ending)  # which would start an expression
        if hasattr(label, "setTextFormat"):
            label.setTextFormat(QgsTextFormat.fromQFont(QFont("Sans Serif", points)))
        else:  # before 3.24
            label.setFont(QFont("Sans Serif", points))
        place(label, 330, top, 80, height)

    plan, extent = (
        QgsLayoutItemMap(layout),
        store.layer("faces" if store.is_survey else "changes", styled=False).extent(),
    )
    plan.setId("plan")
    place(plan, 10, 10, 312, 277).setExtent(extent)  # without one, QGIS 3.22 cannot zoom; but it resizes the frame
    plan.attemptResize(QgsLayoutSize(312, 277))
    group = project.layerTreeRoot().findLayer(cracks).parent()
    plan.setLayers([node.layer() for node in group.findLayers() if node.isVisible()])
    plan.setCrs(cracks.crs())
    plan.setFrameEnabled(True)
    plan.zoomToExtent(extent)
    plan.setScale(next((scale for scale in _SCALES if scale >= plan.scale()), plan.scale()))

    write(title, 18, 10, 22)
    facts = store.sql("SELECT survey_date, standard FROM survey")[0] if store.is_survey else ["Growth"]
    write("\n".join(filter(None, [*facts, cracks.crs().description()])), 10, 33, 28, _LIVE_SCALE)
    legend = QgsLayoutItemLegend(layout)
    legend.setLinkedMap(plan)
    legend.setAutoUpdateModel(False)
    legend.model().rootGroup().clear()
    for layer in (layer for layer in plan.layers() if isinstance(layer, QgsVectorLayer)):
        legend.model().rootGroup().addLayer(layer)
    place(legend, 328, 64, 80, 120)
    bar = QgsLayoutItemScaleBar(layout)
    bar.setLinkedMap(plan)
    bar.applyDefaultSize()
    place(bar, 14, 270, 80, 12).setBackgroundEnabled(True)
    write(
        "Engineer\n\n______________________________\n\nSignature and date\n\n______________________________",
        10,
        250,
        38,
    )
    project.layoutManager().addLayout(layout)
    return layout
