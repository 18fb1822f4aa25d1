# Finer sweeps, larger problems and more trials than `make` has time for: `make heavy`.
output: results/heavy
paper: null
studies:
  figure1:
    evaluation: {signals: 100, trials: 200}
    audit: {trials: 20000}
    sweep:
      n: [32, 64, 128]
      gamma: [1e-4, 1e-3, 1e-2, 1e-1]
    estimated: null
  figure2:
    evaluation: {signals: 50, trials: 100}
    audit: {trials: 5000}
  tightness:
    audit: {trials: 50000}
    figure: radii
    sweep:
      gamma: {start: 1e-4, stop: 1e-1, points: 13, log: true}
  other_kernels:
    audit: {trials: 50000}
    figure: radii
    sweep:
      gamma: {start: 1e-4, stop: 1e-1, points: 13, log: true}
  polyhedral:
    audit: {trials: 5000}
    figure: radii
    sweep:
      gamma: {start: 1e-4, stop: 1e-1, points: 7, log: true}
  heavy_tails:
    sweep:
      repeats.samples: [32, 64, 128, 512, 2048]
  box:
    n: 32
    estimated: 16
  sunspots:
    n: 300
    estimated: 292
  bako_figure1:
    draws: 5000
  recovery:
    steps: 60
    trials: 200
    batch: 1
