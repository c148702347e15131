# The authors' own code, at sizes that train on one core. docs/forecast/results.md says what to export.
name: official
from: base
seeds: 3
arms:
  ridge: {model: ridge}
  patchtst:
    model: official
    adapter: patchtst
    checkout: ${PATCHTST}
    python: ${THEIR_PYTHON}
    options: {train_epochs: 15, learning_rate: 0.001}
  itransformer:
    model: official
    adapter: itransformer
    checkout: ${ITRANSFORMER}
    python: ${THEIR_PYTHON}
    options: {train_epochs: 5}
  simmtm:
    model: official
    adapter: simmtm
    checkout: ${SIMMTM}
    python: ${THEIR_PYTHON}
    options:
      e_layers: 2
      n_heads: 4
      d_model: 16
      d_ff: 32
      train_epochs: 5
      learning_rate: 0.001
      pretrain: {train_epochs: 1}
