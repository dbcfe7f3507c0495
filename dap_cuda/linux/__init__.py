"""The machine that the adapter runs on: its processes, signals, devices and clock."""
