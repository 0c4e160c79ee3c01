// Sets a document that pdf.py has saved as JSON. Its strings are shown as they are, and are never evaluated.
#let data = json("document.json")
#let (ink, quiet, faint) = (rgb("#1c2226"), rgb("#566069"), rgb("#d5d9dd"))

#set document(title: data.title)
#set text(font: ("FiraGO", "Noto Sans CJK SC", "DejaVu Sans Mono"), size: 9pt, fill: ink, number-width: "tabular")
#set par(spacing: 0.9em, leading: 0.55em)
#set page(
  paper: data.paper,
  margin: (x: (if data.paper == "a4" { 210mm } else { 215.9mm } - data.width_mm * 1mm) / 2, top: 15mm, bottom: 18mm),
  footer: context text(7.5pt, quiet, grid(
    columns: (1fr, auto),
    gutter: 2em,
    data.footer,
    counter(page).display("1 / 1", both: true),
  )),
)
#show heading.where(level: 1): it => block(
  width: 100%, above: 1.5em, below: 0.7em, sticky: true, inset: (bottom: 0.4em), stroke: (bottom: 0.8pt + ink),
  text(12pt, it.body),
)
#show heading.where(level: 2): it => block(above: 1.4em, below: 0.7em, sticky: true, text(10pt, it.body))
#show link: underline

#let span(s) = {
  if s.swatch != none { box(width: 1.1em, height: 0.55em, fill: rgb(s.swatch)) + h(0.35em) + sym.wj }
  let body = if s.bold { strong(s.text) } else { s.text }
  if s.link != none { link(s.link, body) } else { body }
}
#let words(given) = if type(given) == str { given } else { given.map(span).join() }

#let show-table(b) = text(8pt, table(
  columns: b.shares.map(share => share * 1fr),
  align: b.columns.map(column => if column.kind == "number" { right } else { left }),
  inset: (x, y) => (y: 3.4pt, right: 3pt, left: if x > 0 and b.columns.at(x).kind != "number" { 7pt } else { 3pt }),
  stroke: (x, y) => (bottom: 0.4pt + if y == 0 { quiet } else { faint }),
  table.header(..b.columns.map(column => table.cell(align: bottom, text(quiet, strong(column.title))))),
  ..b.cells.map(words),
))

#let show-picture(b) = block(breakable: false, above: 1.3em, {
  if b.title != none { block(below: 0.5em, text(8.5pt, strong(b.title))) }
  block(spacing: 0pt, image(b.file, width: if b.width_mm == none { 100% } else { b.width_mm * 1mm }, alt: b.description))
  if b.caption != none { block(above: 0.5em, text(7.5pt, quiet, words(b.caption))) }
})

#let show-block(b) = if b.kind == "Heading" {
  if b.new_page { pagebreak(weak: true) }
  heading(level: b.level, b.text)
} else if b.kind == "Paragraph" {
  let body = text(dir: if b.right_to_left { rtl } else { ltr }, fill: if b.style == "quiet" { quiet } else { ink }, words(b.text))
  if b.style == "note" {
    block(width: 100%, fill: rgb("#fff6dd"), stroke: (left: 2.5pt + rgb("#e0a400")), inset: (x: 8pt, y: 5pt), body)
  } else {
    set text(dir: if b.right_to_left { rtl } else { ltr })
    block(width: 100%, par(body))
  }
} else if b.kind == "Bullets" {
  list(spacing: 0.7em, ..b.items.map(words))
} else if b.kind == "Facts" {
  block(spacing: 1.3em, grid(columns: (auto, 1fr) * b.across, column-gutter: 1em, row-gutter: 0.7em,
    ..b.pairs.map(((name, value)) => (text(quiet, name), value)).flatten()))
} else if b.kind == "Tiles" {
  grid(columns: (1fr,) * b.pairs.len(), gutter: 5pt, inset: 7pt, fill: rgb("#f1f3f5"),
    ..b.pairs.map(((figure, name)) => text(14pt, strong(figure)) + linebreak() + text(8.5pt, name)))
} else if b.kind == "Table" {
  show-table(b)
} else if b.kind == "Picture" {
  show-picture(b)
} else if b.kind == "Row" {
  set par(spacing: 0.7em)
  block(breakable: false, above: 1.3em, text(8.5pt, grid(
    columns: b.shares.map(share => share * 1fr), column-gutter: 3mm,
    ..b.cells.map(cell => cell.map(show-block).join()),
  )))
} else if b.kind == "Signature" {
  block(breakable: false, above: 2em, {
    heading(b.title)
    par(b.words)
    grid(columns: (1fr, 1fr), column-gutter: 8mm,
      ..b.lines.map(name => v(11mm) + block(width: 100%, stroke: (top: 0.6pt + ink), inset: (top: 3pt), text(quiet, name))))
  })
}

#grid(
  columns: (1fr, auto),
  gutter: 6mm,
  text(19pt, strong(data.title)) + linebreak() + v(1pt) + text(10pt, quiet, data.subtitle),
  if data.logo != none { image(data.logo.file, width: data.logo.width_mm * 1mm, alt: data.logo.description) },
)
#for b in data.blocks { show-block(b) }
