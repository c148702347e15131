# What the forecaster is set against in docs/forecast/README.md. The first arm is the control.
name: baselines
from: base
seeds: 3
arms:
  persistence: {model: persistence}
  ridge: {model: ridge}
  not-adapting: {adapt: false}
  revin: {revin: true}
