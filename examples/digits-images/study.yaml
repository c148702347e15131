# A PyTorch classifier on class folders: the handwritten digits by Alpaydin and Kaynak (UCI,
# CC BY 4.0) that ship with scikit-learn. It needs the extra `forecast`, for torch.
#
#   python examples/digits-images/prepare.py
#   oneread run examples/digits-images --evaluate
name: digits-images
task: task.py
code: [task.py]
source: data/source
target: data/target
rehearse: data/source/*/00*.png  # `evaluate` is tried on these hundred, not on all of the source
retain: finalists
top: 2

base: {epochs: 6, lr: 1e-2}
candidates:
  narrow: {width: 1}
  medium: {width: 4}
  wide: {width: 24}
score:
  weights: {val_loss: 1}
