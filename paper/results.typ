// Every number in the report comes through these functions, from the files in results/.

#let rows(name) = csv("/results/tables/" + name + ".csv", row-type: dictionary)
#let settings(study) = json("/results/manifests/" + study + ".json").settings

// The rows whose cells equal the named arguments, and the only such row.
#let where(rows, ..cells) = rows.filter(row => cells.named().pairs().all(((column, value)) => {
  if type(value) == str { row.at(column) == value } else { float(row.at(column)) == value }
}))
#let only(rows, ..cells) = {
  let found = where(rows, ..cells)
  assert(found.len() == 1, message: "expected one row with " + repr(cells.named()))
  found.first()
}
#let column(rows, name) = rows.map(row => row.at(name)).filter(cell => cell != "").map(float)
#let least(values) = calc.min(..values)
#let most(values) = calc.max(..values)

// A number with a fixed count of decimals, or of significant digits.
#let fixed(value, decimals) = {
  let parts = str(calc.round(float(value), digits: decimals)).split(".")
  let fraction = parts.at(1, default: "")
  parts.first() + if decimals > 0 { "." + fraction + "0" * (decimals - fraction.len()) }
}
#let decimals(value, digits) = calc.max(0, digits - 1 - calc.floor(calc.log(float(value))))
#let num(value, digits: 3) = if value == "" { "–" } else if float(value) == 0 { "0" } else {
  fixed(value, decimals(value, digits))
}
// A bound is never rounded down.
#let bound(value, digits: 3) = {
  let scale = calc.pow(10, decimals(value, digits))
  num(calc.ceil(float(value) * scale - 1e-6) / scale, digits: digits)
}
#let exact(value) = str(float(value))
#let percent(value, decimals: 0) = fixed(100 * float(value), decimals) + "%"

#let plot(name, caption, placement: auto) = figure(
  image("/results/figures/" + name + ".svg", width: 100%),
  placement: placement,
  caption: caption,
)

// `columns` lists (heading, cell from a row); the first `text` of them are set flush left.
#let listing(rows, columns, caption, text: 0) = figure(
  table(
    columns: columns.len(),
    align: (x, _) => bottom + if x < text { left } else { right },
    table.hline(stroke: 0.7pt),
    table.header(..columns.map(column => column.first())),
    table.hline(stroke: 0.4pt),
    ..rows.map(row => columns.map(column => (column.last())(row))).flatten(),
    table.hline(stroke: 0.7pt),
  ),
  caption: caption,
)
