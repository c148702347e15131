# Run `python prepare.py` first. The data ships with scikit-learn, and comes from the UCI Machine
# Learning Repository (CC BY 4.0): Fisher; Aeberhard and Forina; Wolberg et al.; Alpaydin and Kaynak.
name: paper
task: task.py
datasets:
  iris: {source: data/iris/train.csv, validation: data/iris/val.csv, target: data/iris/test.csv}
  wine: {source: data/wine/train.csv, validation: data/wine/val.csv, target: data/wine/test.csv}
  breast cancer:
    source: data/breast_cancer/train.csv
    validation: data/breast_cancer/val.csv
    target: data/breast_cancer/test.csv
  digits: {source: data/digits/train.csv, validation: data/digits/val.csv, target: data/digits/test.csv}
methods:
  forest:
    base: {model: forest, n_estimators: 30}
    space: {max_depth: {int: [2, 12]}, max_features: {uniform: [0.1, 0.6]}}
  linear:
    base: {model: linear}
    space: {alpha: {log: [1e-5, 1e-1]}, loss: {choice: [hinge, log_loss]}}
  tree:
    base: {model: tree}
    space: {max_depth: {int: [2, 12]}, splitter: {choice: [best, random]}}
tune: {trials: 12, finalists: 2}
selection: race
seeds: {discovery: 2, confirm: 3, max: 3}
score: {weights: {validation.accuracy: -1}}
licences: {code: MIT, model: MIT}
