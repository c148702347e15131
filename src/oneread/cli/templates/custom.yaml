task: task.py
# Handwritten digits by Alpaydin and Kaynak (UCI, CC BY 4.0), as they ship with scikit-learn.
source: data/source.csv
validation: data/validation.csv  # `evaluate` scores each saved model on these rows
target: data/target.csv  # sealed by the first search, and read once, after the lock
data: {label: digit}

base: {trees: 30}
candidates:
  stumps: {depth: 1}
  shallow: {depth: 3}
  deep: {depth: 12}

score:
  weights: {validation.log_loss: 1.0}  # lower is better; a negative weight means higher is better
