# Choosing among prompts for a small pretrained model, with no training. The model is FLAN-T5-small by
# Google (Apache 2.0). The reviews in reviews.csv are model-written and model-labelled, so the figures
# show how the verdict works, and say nothing about real reviews.
#
#   python -m venv examples/prompts/.venv
#   examples/prompts/.venv/bin/pip install torch transformers
#   examples/prompts/.venv/bin/python examples/prompts/prepare.py
#   oneread run examples/prompts --evaluate
name: prompts
task: task.py
code: [task.py]
python: .venv
inputs: [data/flan-t5-small]  # hashed into the lock
source: data/source.csv  # the worked examples that a prompt may show
validation: data/validation.csv
target: data/target.csv

base: {shots: 0, answers: [negative, positive]}
candidates:
  bare: {prompt: "{review}\nSentiment:"}
  question: {prompt: "Review: {review}\nIs this review positive or negative?"}
  four-shot: {prompt: "Review: {review}\nIs this review positive or negative?", shots: 4}
  again: {prompt: "{review}\nWould the writer buy it again?", answers: ["no", "yes"]}
seeds: 1  # nothing here is random
score:
  weights: {validation.accuracy: -1}
