# Which share of a river's sediment comes from each of three sources? The data is generated.
#
#   certest design problem.yaml -o estimator.npz
#   certest recover estimator.npz samples.csv --plot shares.png
#
# The true shares are 60/30/10% at the weir, 20/70/10% at the bridge, 10/20/70% at the culvert and
# a third each at the outlet. The lake's row is ten times too large, as after a slip of units.

A: {file: sources.csv, prefix: mean_, transpose: true}
uncertainty:
  entrywise: {file: sources.csv, prefix: sd_, transpose: true}
noise: {kind: gaussian, sigma: laboratory.csv}
signals: proportions
