# What a study with `task: forecast` gets unless it declares its own.
# A candidate names only what sets it apart, so that the rest of a study's `base` reaches it.
candidates:
  M00: {vicreg_weight: 0.0}
  M01: {}
  M02: &M02 {mask: channel, mask_ratio: 0.15, schema_weight: 0.1}
  M03: &M03 {<<: *M02, action_weight: 0.05}
  M04: &M04 {<<: *M03, mask: mixed, mask_ratio: 0.35, action_injection: film}
  M05: &M05 {<<: *M04, action_injection: cross_attention}
  M06: {<<: *M05, mask: event}
  M07: {<<: *M05, mask: channel, mask_ratio: 0.5, schema_weight: 0.2}
  M08: {<<: *M05, mask_ratio: 0.2}
  M09: {<<: *M05, latent_norm: true, encoder_norm: post}
  M10: {<<: *M05, vicreg: pooled, targets: pooled}
  M11: {<<: *M05, latent_weight: 0.5}
  M12: {<<: *M05, latent_weight: 2.0, vicreg_weight: 0.1}
  M13: &M13 {<<: *M05, ema_schedule: true}
  M14: {<<: *M13, normalizer: robust}
  M15: {<<: *M13, width_scale: 0.5, encoder_scale: 0.67, predictor_scale: 0.5}
  M16: &M16 {<<: *M13, width_scale: 1.5}
  M17: {<<: *M13, width_scale: 2.0, encoder_scale: 1.33, predictor_scale: 1.5}
  M18: {<<: *M13, head: loaded}
  M19: {<<: *M16, schema_weight: 0.2, action_weight: 0.1, normalizer: robust}

score:
  weights:
    clean_rmse: 0.30
    schema_drop_rmse: 0.25
    masked_rmse: 0.15
    long_horizon_rmse: 0.10
    calibration_penalty: 0.10
    ssl_latent_val: 0.10
  penalties:
    collapse_flag: 3.0
    weak_action_flag: 1.0
