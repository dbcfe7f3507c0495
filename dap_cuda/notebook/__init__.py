"""The Jupyter kernel's proxy, which answers the front end while cuda-gdb holds the kernel."""
