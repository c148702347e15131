# Fine-tuning a pretrained Hugging Face model, in an environment that has no oneread. The weights are
# DINOv2-small by Meta AI (Apache 2.0); the digits are by Alpaydin and Kaynak (UCI, CC BY 4.0).
#
#   python -m venv examples/fine-tuning/.venv
#   examples/fine-tuning/.venv/bin/pip install torch transformers scikit-learn
#   examples/fine-tuning/.venv/bin/python examples/fine-tuning/prepare.py
#   oneread run examples/fine-tuning --evaluate
name: fine-tuning
task: task.py
python: .venv
inputs: [data/dinov2]  # hashed into the lock
source: data/source.npz
target: data/target.npz

base: {blocks: 2, epochs: 2}
grid:
  lr: [1e-4, 5e-4]
seeds: {discovery: 2, confirm: 3}
score:
  weights: {val_loss: 1}
