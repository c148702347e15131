# The layouts of two public data sets. `channels` gives a study's default sensors and actions.

thws: # DS01, doi 10.5281/zenodo.15735480
  channels:
    sensors: [spindle_current, spindle_torque, spindle_power, x_current, x_torque, y_current,
              y_torque, z_current, z_torque, z_power, spindle_motor_temp, x_motor_temp,
              y_motor_temp, z_motor_temp, spindle_dc_voltage, spindle_mod_depth, ambient_temp]
    actions: [a_spindle_speed, a_feed_x, a_feed_y, a_feed_z]
  layout:
    time: time
    max_gap: 5
    duplicates: first
    breaks: [Program_path]
    keep: {Program_status: 3}
    drop: {Program_path: "*_N_MA_JOG_STEP1_MPF"}
    rename:
      Spindle_smoothed_current: spindle_current
      Spindle_smoothed_torque: spindle_torque
      Spindle_smoothed_active_power: spindle_power
      X_Axis_smoothed_current: x_current
      X_Axis_smoothed_torque: x_torque
      Y_Axis_smoothed_current: y_current
      Y_Axis_smoothed_torque: y_torque
      Z_Axis_smoothed_current: z_current
      Z_Axis_smoothed_torque: z_torque
      Z_Axis_smoothed_active_power: z_power
      Spindle_motor_temperature: spindle_motor_temp
      X_Axis_motor_temperature: x_motor_temp
      Y_Axis_Motor_temperature: y_motor_temp
      Z_Axis_Motor_temperature: z_motor_temp
      Spindle_smoothed_intermediate_circuit_voltage: spindle_dc_voltage
      Spindle_smoothed_modulation_depth: spindle_mod_depth
      General_temperature: ambient_temp
      Spindle_speed: a_spindle_speed
      X-axis_feed: a_feed_x
      Y-axis_feed: a_feed_y
      Z-axis_feed: a_feed_z

joanneum: # DS03, doi 10.17632/gtvvwmz7r7.2
  channels:
    sensors: [spindle_current, spindle_torque, spindle_power, x_current, x_torque, y_current,
              y_torque, z_current, z_torque, z_power]
    actions: [a_spindle_speed, a_feed_x, a_feed_y, a_feed_z]
  layout:
    ignore: ["*_chunk*.csv", "*.zip"]
    time: Cycle
    time_unit: 0.002 # an assumption of the published protocol; the files do not state it
    max_gap: {steps: 1.5}
    backwards: break
    breaks: [part]
    optional: [part]
    group: {file: "(.*?)(?:_part[12]|_full)?"}
    rename:
      Current_SP1: spindle_current
      Torque_SP1: spindle_torque
      Power_SP1: spindle_power
      Current_X1: x_current
      Torque_X1: x_torque
      Current_Y1: y_current
      Torque_Y1: y_torque
      Current_Z1: z_current
      Torque_Z1: z_torque
      Power_Z1: z_power
      CommandedSpeed_SP1: a_spindle_speed
      CommandedSpeed_X1: a_feed_x
      CommandedSpeed_Y1: a_feed_y
      CommandedSpeed_Z1: a_feed_z
    scale:
      spindle_power: 0.001 # W to kW
      z_power: 0.001
      a_spindle_speed: 0.16666666666666666 # degrees a second to rpm
      a_feed_x: 60 # mm/s to mm/min
      a_feed_y: 60
      a_feed_z: 60
