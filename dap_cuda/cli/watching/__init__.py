"""`dap-cuda watch`, `dap_cuda.watch()` and `dap-cuda report`."""
