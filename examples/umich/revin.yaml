# The locked candidate with and without RevIN. It is declared after the lock, so its result on the
# target takes an opening of its own, and is labelled post-selection.
name: revin
from: locked
seeds: 3
arms:
  control: {revin: false}
  revin: {revin: true}
