# A 48-point scikit-learn grid on one CSV: the Wisconsin diagnostic breast cancer data by Wolberg,
# Street and Mangasarian (UCI, CC BY 4.0) that ships with scikit-learn.
#
#   python examples/cancer-grid/prepare.py
#   oneread split examples/cancer-grid/data/cancer.csv --share 0.2
#   oneread compare examples/cancer-grid examples/cancer-grid/baseline.yaml
#   oneread run examples/cancer-grid --evaluate
name: cancer-grid
task: task.py
code: [task.py]
source: data/cancer.source.csv
target: data/cancer.target.csv
data: {label: benign}

base: {max_features: 0.5}
grid:
  learning_rate: [0.03, 0.1, 0.2, 0.4]
  max_depth: [1, 2, 4]
  max_iter: [10, 30]
  min_samples_leaf: [5, 20]
score:
  weights: {cv_log_loss: 1}
selection: race  # a seed draws the folds, and the features that a split may use
final: refit
