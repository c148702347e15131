# Declared before the read, so that it meets the target in the same opening as the winner.
name: baseline
from: base
seeds: 1
arms:
  default boosting:
  logistic regression: {linear: true}
higher: [auc, accuracy]
