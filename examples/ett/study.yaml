# The built-in forecaster, from one power transformer to another. README.md says where to get the logs.
name: ett
task: forecast

source: ${ETT_DATA}/ETTh1.csv
target: ${ETT_DATA}/ETTh2.csv

data:
  sensors: [HUFL, MUFL, LUFL, OT]
  actions: [HULL, MULL, LULL] # three more loads, which stand in for commands
  # Rows are hourly and evenly spaced. Each 30 days are one session.
  session: {rows: 720}

candidates:
  M01: {}
seeds: 3
final: all
prior_reads: The defaults of the built-in model were chosen by their results on ETTh2

identity:
  dataset: ETTh1 to ETTh2 (Zhou et al., Informer, 2021); a development pair
# A release also needs `code` and `model`, which are yours to choose.
licences:
  source: CC-BY-ND-4.0
  target: CC-BY-ND-4.0
