# Every in-house baseline, on the study's windows and units. The first arm is the control.
# `-like` and `-style` mark approximations; none of them is the authors' code.
name: baselines
from: base
seeds: 3
arms:
  ridge: {model: ridge}
  persistence: {model: persistence}
  drift: {model: drift}
  dlinear: {model: dlinear}
  mlp: {model: mlp}
  gru: {model: gru}
  patchtst-like: {model: patchtst-like}
  itransformer-like: {model: itransformer-like}
  simmtm-style: {model: simmtm-style}
  patchformer-style: {model: patchformer-style}
  emit-style: {model: emit-style}
  mmr-style: {model: mmr-style}
  lomar-style: {model: lomar-style}
