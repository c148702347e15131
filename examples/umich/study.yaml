# The twenty built-in candidates on real CNC logs; README.md says where to get them.
# All eighteen experiments come from one machine: the target is its high feed rates, seen through
# fewer sensors.
name: umich
task: forecast

source:
  - ${UMICH_DATA}/experiment_0[1346].csv
  - ${UMICH_DATA}/experiment_1[1234578].csv
target:
  - ${UMICH_DATA}/experiment_0[25789].csv
  - ${UMICH_DATA}/experiment_1[06].csv

data:
  sensors: [X1_CurrentFeedback, X1_OutputPower, X1_OutputVoltage, X1_DCBusVoltage, X1_OutputCurrent,
            Y1_CurrentFeedback, Y1_OutputPower, Y1_OutputVoltage, Y1_DCBusVoltage, Y1_OutputCurrent,
            S1_CurrentFeedback, S1_OutputPower, S1_OutputVoltage, S1_DCBusVoltage, S1_OutputCurrent]
  shared: [X1_CurrentFeedback, X1_OutputPower, X1_OutputVoltage,
           Y1_CurrentFeedback, Y1_OutputPower, Y1_OutputVoltage,
           S1_CurrentFeedback, S1_OutputPower, S1_OutputVoltage]
  actions: [S1_CommandVelocity, X1_CommandVelocity, Y1_CommandVelocity, Z1_CommandVelocity]
  # The files have no time column. A row is 0.1 s, and each file is one session.
  context: 32
  horizons: [1, 2, 4, 8, 16]
  split:
    val: [experiment_03, experiment_12]
    test: [experiment_15, experiment_18]

identity:
  dataset: CNC Mill Tool Wear (University of Michigan SMART lab, 2018); one machine
# A release also needs `code` and `model`, which are yours to choose. Check the data set's page.
licences:
  source: CC0-1.0
  target: CC0-1.0
