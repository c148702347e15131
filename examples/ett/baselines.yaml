# What the forecaster is set against in docs/forecast/results.md. The first arm is the control.
name: baselines
from: base
seeds: 3
arms:
  ridge: {model: ridge}
  persistence: {model: persistence}
  not-pretrained: {head: scratch}
