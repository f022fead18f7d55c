# Log the device's memory and load (on a CPU it needs psutil)
device_stats:
  _target_: lightning.pytorch.callbacks.DeviceStatsMonitor
