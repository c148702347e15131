# An unchanged argparse script as a task. It needs only Python 3.9 or later, without oneread. The data
# is the Wisconsin diagnostic breast cancer table by Wolberg, Street and Mangasarian (UCI, CC BY 4.0).
#
#   python examples/argparse-script/prepare.py
#   oneread split examples/argparse-script/data/cancer.csv --share 0.2
#   oneread try examples/argparse-script
#   oneread run examples/argparse-script --evaluate
name: argparse-script
task:
  train: python train.py --data {files} --seed {seed} --save {out}/model.json {flags}
  evaluate: python score.py {model}/model.json {files} {metrics}
  metrics: {val_loss: 'validation loss (\S+)'}
source: data/cancer.source.csv
target: data/cancer.target.csv

base: {epochs: 5}
grid:
  lr: [0.001, 0.01, 0.1]
score:
  weights: {val_loss: 1}
