#import "results.typ": *

#let ratio(first, second, name) = num(float(first.at(name)) / float(second.at(name)), digits: 2)
// A share is never rounded up to 100%.
#let covered(row) = percent(row.coverage, decimals: int(0.99 < float(row.coverage) and float(row.coverage) < 1))

// A row for each method, and its error, width and coverage in each case.
#let scores(study, axis, cases, caption, found: auto) = {
  let found = if found == auto { rows(study) } else { found }
  let methods = found.map(row => row.method).dedup()
  let cells(method, case) = {
    let row = found.find(row => row.method == method and row.at(axis) == case)
    if row == none { ("–",) * 3 } else {
      (num(row.error, digits: 2), num(row.width, digits: 2), if row.coverage == "" { "–" } else { covered(row) })
    }
  }
  let claim(method) = found.find(row => row.method == method).claim
  figure(
    table(
      columns: 2 + 3 * cases.len(),
      align: (x, _) => bottom + if x < 2 { left } else { right },
      inset: (x, _) => (left: if calc.rem(x, 3) == 2 { 9pt } else { 2.5pt }, right: 2.5pt, y: 2.5pt),
      table.hline(stroke: 0.7pt),
      [], [], ..cases.values().map(name => table.cell(colspan: 3, align: center, name)),
      [method], [claim], ..([error], [width], [cover]) * cases.len(),
      table.hline(stroke: 0.4pt),
      ..methods.map(method => (method, claim(method), cases.keys().map(case => cells(method, case)))).flatten(),
      table.hline(stroke: 0.7pt),
    ),
    caption: caption,
  )
}
#let board(name, caption) = {
  show figure: set block(above: 1.2em, below: 1.4em)
  plot(name, caption, placement: none)
}

= Beside the usual tools <jobs>

Each study gives the same simulated trials to certest and to the usual tools, at a level of
#percent(1 - settings("unfolding").epsilon). The _error_ is the r.m.s. over trials and quantities, and
the _width_ is the median interval's, averaged over quantities. _Coverage_ is that of the method's
claim: that _all_ intervals hold together, or that _each_ holds alone, which we judge at the quantity that is
missed most. Estimates are often as good as the best rival's. The certified intervals keep their level
wherever their assumptions hold, and are wider than asymptotic ones wherever those are right.

== Poisson unfolding

#let peaks(method) = only(rows("unfolding"), spectrum: "two peaks", method: method)
#let falling(method) = only(rows("unfolding"), spectrum: "falling", method: method)
#let (tuned, strict, alone) = ("iterative, tuned on the truth", "strict bounds", "strict bounds, one at a time")
A detector smears a spectrum, and ten wide bins are wanted (@example). The two peaks of [3] are known to be
non-negative, and the falling spectrum also to be decreasing and convex. D'Agostini's iteration starts
from the same wrong guess that aims our contrasts. Strict bounds range over a $chi^2$ ball of spectra.

#plot("unfolding_example")[The first trial of the two peaks, and its certified intervals.] <example>

Strict bounds are #ratio(peaks(strict), peaks("certest"), "width") and
#ratio(falling(strict), falling("certest"), "width") times as wide as ours (@unfolding), and take the
counts to be normal. Without a guess, ours are about as wide as theirs. The iteration's intervals are far narrower,
but leave out its bias: tuned on the truth, they cover the worst bin in #covered(peaks(tuned)) and
#covered(falling(tuned)) of the trials. Our estimate's error is
#ratio(peaks("certest"), peaks(tuned), "error") and #ratio(falling("certest"), falling(tuned), "error")
times that iteration's. One at a time, we lose: our intervals are
#ratio(peaks("certest, one at a time"), peaks(alone), "width") and
#ratio(falling("certest, one at a time"), falling(alone), "width") times as wide as the strict bounds of
[3], which have no proof, but cover here.

#scores("unfolding", "spectrum", ("two peaks": [two peaks], "falling": [falling]))[
  Unfolding, in #settings("unfolding").trials trials. Errors and widths are shares of the mean bin for the
  peaks, and of each bin's own content for the falling spectrum.
] <unfolding>
#board("unfolding")[The numbers of @unfolding. In these figures, certest's rows are shaded.]

== Mixing proportions

#let mixed(method) = only(rows("mixing"), pooled: 20, method: method)
#let (plain, full) = ("NNLS, library bootstrap", "weighted NNLS, full bootstrap").map(mixed)
Six sources are each known from #settings("mixing").replicates specimens, and the mixture pools other
ones. The specimens are log-normal, which our proof does not cover. With 20 pooled (@mixing), resampling
the library covers the worst source in #covered(plain) of the trials. A bootstrap that also redraws the mixture
and weighs the markers reaches #covered(full), and covers all sources together in
#percent(full.coverage_together). Ours do so in #covered(mixed("certest")), at
#ratio(mixed("certest"), full, "width") times its width and #ratio(mixed("certest"), full, "error") times
its error.

#scores("mixing", "pooled", ("1": [1 specimen pooled], "20": [20 pooled]))[
  Proportions, in #settings("mixing").trials trials, each with a fresh library.
] <mixing>
#board("mixing")[The numbers of @mixing.]

== Sensors with tolerances and bad channels

#let gauges = settings("sensors")
#let gauge(gains, method, bad: 2) = only(rows("sensors"), gains: gains, bad: bad, method: method)
#let tested = "least squares, bad data removed"
Sixteen gauges read a force. Their sensitivities are within #percent(gauges.tolerance) of nominal, and we
allow for #gauges.allowed bad ones. If the errors scatter independently, least squares with the usual test
for bad data is as accurate, and nearly covers (@sensors). Our intervals are then
#ratio(gauge("scattered", "certest"), gauge("scattered", tested), "width") times as wide, and
#ratio(gauge("scattered", "certest", bad: 0), gauge("scattered", tested, bad: 0), "width") times if no
gauge is bad. A common drift leaves no residual, so that rival then covers in
#covered(gauge("drift", tested)) of the trials, and ours in #covered(gauge("drift", "certest")).

#scores("sensors", "gains", (scattered: [scattered gains], drift: [common drift]), found: where(rows("sensors"), bad: 2))[
  A force's components, with two bad gauges, in #gauges.trials trials.
] <sensors>
#board("sensors")[The numbers of @sensors, and those with no bad gauge.]

== A wrong model, and calibration

#let peak(fault, method) = only(rows("calibration"), fault: fault, method: method)
#let (before, after) = ("certest, uncalibrated", "certest, calibrated")
Three overlapping peaks are fitted with a matrix that is right, or lacks each source's gain, or lacks an
interferent. Wrong gains leave no residual, so nothing warns of them: the intervals of the declared model
then hold in #covered(peak("gains", before)) of the trials (@calibration). Calibration on
#settings("calibration").standards standards of known truth divides the error by
#ratio(peak("gains", before), peak("gains", after), "error"). Its intervals are proved by ranks, whatever
the model, and hold in #covered(peak("gains", after)) of the trials, or in
#covered(peak("interferent", after)) with the interferent. There its error is
#ratio(peak("interferent", after), peak("interferent", "PLS"), "error") times that of partial least
squares, whose intervals have no proof.

#scores("calibration", "fault", ("none": [right model], gains: [wrong gains], interferent: [interferent]))[
  Peak heights, in #settings("calibration").trials trials, each with fresh standards.
] <calibration>
#board("calibration")[The numbers of @calibration.]

== A photograph

#let photo = settings("photograph")
#let pictures(method) = where(rows("photograph"), method: method)
#let span(values) = [#fixed(least(values), 2) to #fixed(most(values), 2)]
#let over(method) = span(
  pictures("certest").zip(pictures(method)).map(((a, b)) => float(a.error) / float(b.error)),
)
Each tap of a Gaussian blur errs by #percent(photo.tap_error), and the scene goes on past the frame. Our
filter is told first and second differences a fifth above the truth's, and certifies
#percent(least(column(pictures("certest"), "region"))) of the frame. Its error there is
#over("Wiener, tuned on the truth") times that of Wiener's filter, and
#over("Richardson-Lucy, tuned on the truth") times Richardson and Lucy's, both tuned on the true picture
(@photograph). They give no bound. Our bound is
#span(pictures("certest").map(row => float(row.width) / 2 / float(row.error))) times the real error, and so
above the error of the blurred picture itself.

#board("photograph_example")[
  One trial. The pictures ship with scikit-image, and are CC0: this one is by Lav Varshney, _coffee_ by
  Rachel Michetti, and _brick_ from CC0Textures.
]
#scores("photograph", "picture", (camera: [camera], coffee: [coffee], brick: [brick]))[
  Pictures in $[0, 1]$, in #photo.trials trials. The width is twice the certified r.m.s. error.
] <photograph>
#board("photograph")[The numbers of @photograph.]

== Regression with bad rows

#let fit(faults, method) = only(rows("bad_rows"), faults: faults, method: method)
Of #settings("bad_rows").rows rows, #percent(settings("bad_rows").share) are wrong. Faults in $X$ break
Huber's fit as they do least squares: its error is
#ratio(fit("in X", "Huber"), fit("in X", "certest, MM"), "error") times that of our MM-estimate
(@rows). RANSAC does as well as that estimate, once its threshold is placed between the noise and the
faults; ours need none. On clean data, LAD has #ratio(fit("none", "certest, LAD"), fit("none", "least squares"), "error")
times the error of least squares. One-sided faults in $y$ would shift its intercept, so it excludes those rows, and
its worst asymptotic interval covers in #covered(fit("in y", "certest, LAD")) of the trials. The certified intervals are told the
noise's limit and the count of bad rows, and are
#ratio(fit("in X", "certest, certified"), fit("in X", "certest, MM"), "width") times as wide as the MM-estimate's.

#scores("bad_rows", "faults", ("none": [no faults], "in y": [faults in $y$], "in X": [faults in $X$]))[
  Four coefficients, in #settings("bad_rows").trials trials.
] <rows>
#board("bad_rows")[The numbers of @rows.]

== Identification

#let plant(disturbance, method) = only(rows("plant"), disturbance: disturbance, method: method)
#let against(disturbance, method) = ratio(plant(disturbance, method), plant(disturbance, "certest"), "error")
A second-order plant has #settings("plant").samples samples, and every method knows its orders. Sensor
noise biases least-squares ARX, whose error is #against("sensor noise", "least-squares ARX") times ours
(@plant). Plain output error, started at the truth, matches us until the sensor spikes and freezes;
then its error is #against("faulty sensor", "plain output error") times ours. Under process noise ARX is the
right fit, and our error is #ratio(plant("process noise", "certest"), plant("process noise", "least-squares ARX"), "error")
times its own. The certified bounds are told the exact limit of this uniform noise. They allow for its worst pattern, and are
#ratio(plant("faulty sensor", "certest, certified"), plant("faulty sensor", "certest"), "width") times as wide
as the asymptotic intervals.

#scores("plant", "disturbance", ("sensor noise": [sensor noise], "faulty sensor": [faulty sensor], "process noise": [process noise]))[
  Four coefficients, in #settings("plant").trials trials. The certified bounds do not cover process noise.
] <plant>
#board("plant")[The numbers of @plant.]
