"""The dap-cuda command."""
