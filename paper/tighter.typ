#import "results.typ": *

#let mean(study) = only(rows(study + "_ratios"), row: "geometric mean")
#let tight = mean("tightness")

= Tighter radii, and their audit

== Linear estimates

The radius (10) pays the tail factor on the whole of the noise, and adds terms that are orthogonal.
Let $o_1 <= s_1$ and $o_2 <= s_2$ bound the two random parts in their single largest direction, and
let $t = ln(1 slash epsilon)$. Then these are radii too:

#align(center, table(
  columns: 2,
  align: left + horizon,
  inset: (x: 8pt, y: 4.5pt),
  [sub-Gaussian, any dependence], $sqrt(b^2 + (s_1 + s_2)^2) + sqrt(2 t) thin (o_1 + o_2)$,
  [sub-Gaussian, $xi$ independent of $eta$],
  $sqrt(b^2 + s_1^2 + s_2^2) + sqrt(2 t) sqrt(o_1^2 + o_2^2)$,
  [independent Gaussian, small $epsilon$],
  $b + Phi^(-1)(1 - epsilon slash 2) sqrt(s_1^2 + s_2^2)$,
  [finite variance], $b + (s_1 + s_2) slash sqrt(epsilon)$,
))

The first two follow from a Gaussian linearisation of the error's moment generating function, the
third from an extremal inequality for Gaussian quadratic forms, and the last from Chebyshev's
inequality. We also bound the bias and the matrix errors at one and the same signal, design $H$ for
each radius that the declared noise justifies, and keep the least. The manual's page on radii has
the derivations.

@tightness and @ratios compare these radii with the paper's. In geometric mean they are
#num(tight.gaussian_gain) times smaller for Gaussian noise and #num(tight.independent_gain) times
smaller for independent sub-Gaussian noise. On two other kernels the factors are
#num(mean("other_kernels").gaussian_gain) and #num(mean("other_kernels").independent_gain).
Tikhonov regularisation and truncated SVD, each given the signal set and the parameter that
minimises our Gaussian radius, have radii #num(tight.tikhonov_excess) and
#num(tight.truncated_svd_excess) times ours. On these problems, then, most of the gain comes from the
bound and the rest from the design.

#plot("tightness")[
  Radii of linear estimates on the example, with its own kernel and a geometric one. "Independent"
  and "Gaussian" are our designs under those assumptions.
] <tightness>

#let other(study, row, name) = {
  let found = where(rows(study + "_ratios"), kernel: row.kernel, gamma: row.gamma)
  num(if found == () { "" } else { found.first().at(name) })
}
#listing(
  rows("tightness_ratios"),
  (
    ([kernel], row => if row.row == "point" { row.kernel } else { row.row }),
    ($gamma$, row => row.gamma),
    ([Gaussian], row => num(row.gaussian_gain)),
    ([independent], row => num(row.independent_gain)),
    ([polyhedral], row => other("polyhedral", row, "polyhedral_gain")),
    ([repeated], row => other("repeated", row, "repeated_gain")),
    ([slack], row => num(row.gaussian_slack)),
  ),
  [
    The paper's radius divided by ours. The slack is our Gaussian radius divided by the error
    quantile at the worst signal found.
  ],
  text: 2,
) <ratios>

== Polyhedral estimates and repeated observations

For polyhedral estimates we admit a larger set of columns, scale each column on its own, and polish
the rounded contrast by descent. For Gaussian noise and
$gamma <= #exact(most(column(rows("polyhedral"), "gamma")))$ the radius falls by a factor of
#num(mean("polyhedral").polyhedral_gain).

The paper's radius for repeated observations does not shrink as repeats are added. We average
within blocks, use exact binomial tails for the median of the blocks, and choose between mean and
median by radius. With #settings("repeated").repeats.samples repeats of finite variance, each with
its own matrix, the radius is #num(mean("repeated").repeated_gain) times smaller. @heavy shows
Student-$t$ disturbances, @dropout a matrix that loses columns at random, and @box signals in a box
with the largest absolute error as the norm.

#plot("heavy_tails")[
  Student-$t$ noise and matrix errors at $gamma = #exact(settings("heavy_tails").gamma)$, against
  the number of repeats.
] <heavy>

#plot("dropout")[
  Each column is lost with probability $gamma$. The repeated estimates take
  #settings("dropout").repeats.samples observations and assume only finite variance.
] <dropout>

#plot("box")[
  Signals of length #settings("box").n with $0 <= x <= 1$, the geometric kernel, and the
  $ell_oo$ error.
] <box>

== The audit <audit>

#let audited = (
  "figure1", "figure2", "tightness", "other_kernels", "polyhedral", "repeated", "dropout",
  "heavy_tails", "box", "sunspots",
).map(rows).flatten()
#let traps = rows("counterexamples_assumptions")
#let (tied, shared) = ("independence", "redrawn").map(name => only(traps, assumption: name))

Random signals are easy ones, so their errors say little about a radius. The audit searches the
signal set for the worst signal, and then measures the $(1 - epsilon)$-quantile of the error there on
fresh draws, with a confidence interval. It tries Gaussian, Rademacher, skewed two-point, fully
dependent, Student-$t$ and rare-spike disturbances, as far as the declared class contains them. The pipeline
fails if an interval lies wholly above its radius. All #audited.len() estimators of these studies
pass, and the lowest coverage seen at a worst signal is
#percent(least(column(audited, "worst_coverage")), decimals: 1). That is evidence, and no proof.

The audit does refute false claims. When the matrix error equals the noise, the radius that assumes
independence covers #percent(tied.wrong_coverage) of the errors; the one that does not covers
#percent(tied.right_coverage). When #settings("counterexamples").samples repeats share one draw of the
matrix, the radius for fresh draws covers #percent(shared.wrong_coverage), and the right one
#percent(shared.right_coverage). So the user must declare both properties, and neither is assumed.
