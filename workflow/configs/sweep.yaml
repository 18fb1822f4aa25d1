# A sweep of 1,000 points, in batches: `make CONFIG=workflow/configs/sweep.yaml`.
output: results/sweep
run: [thousand]
studies:
  thousand:
    kind: deconvolution
    caption: The certified radius over the noise level and the matrix uncertainty.
    n: 16
    batch: 50
    evaluation: {signals: 10, trials: 20}
    audit: {trials: 0}
    sweep:
      sigma: {start: 1e-5, stop: 1e-1, points: 25, log: true}
      gamma: {start: 1e-4, stop: 1e-1, points: 40, log: true}
    estimators:
      robust: {method: linear}
