#import "results.typ": *

#let double = rows("counterexamples_double_sum").first()
#let setup = settings("counterexamples")

= Corrections

== To Bekri, Juditsky and Nemirovski

- *The double sum in (30) and (31).* The $n times n$ block must be $sum_a A_a^top Theta A_a$, and
  not the sum over all pairs $a, b$, in which perturbations of opposite sign cancel. Take
  $A = B = I_#setup.n$, $sigma = 0$, and the matrices $plus.minus #exact(setup.size) thin e_i e_1^top$.
  The printed program has the value #num(double.printed, digits: 4), and the corrected one
  #num(double.corrected, digits: 4).
- *The rounding of section 3.6.* The argument proves success with probability $1 - L 2^(-K)$, and
  not $1 - 2^(-K L)$. We rely on neither, and certify the rounded contrast by (24).
- *Smaller points.* In (28) the second block has side $n + q$. The bound after (23) is
  $1 slash chi$. In (20a) and (21) each half fails with probability $delta$ and not $delta slash 2$,
  though (19) still holds. The factor in section 3.4 is $sqrt(kappa)$ on $rho$ itself, and
  $frak(p)_+$ is twice the objective of (26).

== To Bako

@counterexamples gives a case against each of four printed bounds.

- *The dead zone.* Property P3 fails for the loss (7), so the bound (20) misses a term in the
  dead zone's width.
- *Remark 5.* The exact count $pi^c$ may not replace $T(xi)$ in (24). The right factor is
  $1 - 2 r(d)$.
- *Remark 4.* With $m$ outputs and an $ell_p$ loss, $p > 2$, the lower bound of $sigma$ needs the
  factor $m^(1 slash p - 1 slash 2)$.
- *Remark 1.* Rescaling the rows rescales their noise too.

The inequality of Theorem 2 is strict, so rounding must not decide a tie.

#listing(
  rows("counterexamples_regression"),
  (
    ([case], row => row.case),
    ($x$, row => row.x),
    ([noise $e$], row => row.noise),
    ([outliers $f$], row => row.outliers),
    ([printed], row => num(row.printed)),
    ([error], row => num(row.error)),
    ([certified], row => bound(row.certified)),
  ),
  {
    let case(name) = only(rows("counterexamples_regression"), case: name)
    [
      Errors above the printed bound, taken with Remark 4's $sigma$. There is one regressor, and the
      true coefficient is zero; a count in brackets repeats a value. The dead zone has width
      #exact(case("dead zone").dead_zone). Remark 4's case has #case("Remark 4").outputs equal outputs
      and the $ell_oo$ loss, and Remark 1's has rows scaled to unit length.
    ]
  },
  text: 4,
) <counterexamples>
