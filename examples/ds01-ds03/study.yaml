# The published cross-machine protocol: twenty candidates at full size on DS01, one read of DS03.
# README.md says where to get the data, and what has and has not been checked.
name: ds01-ds03
task: forecast

source: ${DS01_DATA}/data_v1_0_1.csv
target:
  - ${DS03_DATA}/Enerman_*/Enerman_*_full.csv
  - ${DS03_DATA}/WG_*_part[12].csv

data:
  # The presets name the 17 sensors, the 10 that DS03 shares, and the 4 actions.
  source: {preset: thws}
  target:
    preset: joanneum
    time_unit: 0.002 # seconds per Cycle: the published assumption
  rate: 1
  min_rows: 64
  context: 32
  horizons: [1, 2, 4, 8, 16]
  split: {val: 0.17, test: 0.16, seed: 0}

base: {profile: paper}
seeds: {discovery: 4, confirm: 5, step: 2, max: 11}
top: 5

identity:
  dataset: DS01 (doi 10.5281/zenodo.15735480) to DS03 (doi 10.17632/gtvvwmz7r7.2)
# A release also needs `code` and `model`, which are yours to choose.
licences:
  source: CC-BY-4.0
  target: reported as non-commercial; see the record at doi 10.17632/gtvvwmz7r7.2
