#import "results.typ": *

#let title = "Robust estimation with error bounds that are checked"
#set document(title: title, date: none)
#set page(paper: "a4", margin: (x: 2.245cm, y: 2.3cm), numbering: "1")
#set text(size: 10.5pt, lang: "en", region: "gb")
#set par(justify: true)
#set heading(numbering: "1.1")
#set table(stroke: none, inset: (x: 6pt, y: 3pt))
#show figure.where(kind: table): set block(above: 1.4em, below: 1.4em)
#show heading: set block(above: 1.4em, below: 0.8em)
#show heading.where(level: 1): it => place.flush() + it
#show table: set text(size: 9.5pt, number-width: "tabular")
#show table: set par(justify: false)
#show figure.where(kind: table): set figure.caption(position: top)
#show figure.caption: caption => align(left, text(size: 9.5pt, caption))

#align(center)[
  #text(size: 18pt, weight: "bold", title)
  #v(0.2em)
  The report of the certest project
]

#let means = only(rows("tightness_ratios"), row: "geometric mean")
#pad(x: 1.2cm, y: 0.5em, text(size: 10pt)[
  *Summary.* We implement two papers on robust estimation: Bekri, Juditsky and Nemirovski [1] on
  inverse problems whose matrix is uncertain, and Bako [2] on regression with gross outliers. We
  reproduce their figures, correct statements that fail, and tighten their bounds. Over variants of the example
  of [1] with Gaussian noise, in geometric mean, our certified radius is #num(means.gaussian_gain) times smaller than the
  paper's, and only #num(means.gaussian_slack) times the error quantile at the worst signal that we
  can find. We add intervals that use the data (@intervals), and methods for
  real instruments, tables and plants (@methods). We set them beside the usual tools in
  simulations of seven real jobs (@jobs): they keep their level where several of those fail, at a price in width. Every bound is recomputed from the solver's output by plain linear algebra, and every
  result in this report is read from tables that one command regenerates. Equation numbers in
  brackets are those of the paper under discussion.
])

#include "inverse.typ"
#include "tighter.typ"
#include "regression.typ"
#include "intervals.typ"
#include "methods.typ"
#include "jobs.typ"
#include "corrections.typ"

= Reproducing this report

`make` computes every table and figure and then typesets this document. The parameters are in
`config.yaml`; the manifests in `results/` record each file's parameters, hashes and library
versions. Random draws are seeded from the parameters, so two runs on one machine give identical
bytes. Between processors, numbers move within the tolerances of `workflow/tolerances.yaml`.

#set enum(numbering: "[1]")
#show enum: block.with(breakable: false)
#heading(numbering: none)[References]

+ Y. Bekri, A. Juditsky and A. Nemirovski. _Estimation from indirect observations under stochastic
  uncertainty in observation matrix._
+ L. Bako. _On a class of optimization-based robust estimators._
+ Stanley, Patil and Kuusela. _Journal of Instrumentation_ 17 (2022), P10013.
