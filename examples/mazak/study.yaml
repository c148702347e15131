# The built-in forecaster, from one CNC machine to another. README.md says how to prepare the logs.
name: mazak
task: forecast

source: ${MAZAK_DATA}/Mazak01.csv.gz
target: ${MAZAK_DATA}/Mazak03.csv.gz

data:
  sensors: [Xload, Zload, S2load, Sload, Cload, S2temp, Stemp, Yload, Bload]
  shared: [Xload, Zload, S2load, Sload, Cload, S2temp, Stemp]
  actions: [S2rpm, Srpm, Xfrt, Zfrt] # measured speeds and feeds, which stand in for commands
  session: session_id
  group: day
  time: timestamp
  split:
    val: [d0605, d0618, d0626, d0709]
    test: [d0610, d0620, d0701, d0712]

candidates:
  M01: {}
seeds: 3
final: all
prior_reads: The defaults of the built-in model were chosen by their results on Mazak03

identity:
  dataset: Mazak01 to Mazak03 (NIST Smart Manufacturing Systems Test Bed, 2019); a development pair
# A release also needs `code` and `model`, which are yours to choose.
licences:
  source: public information of NIST, which asks for credit
  target: public information of NIST, which asks for credit
