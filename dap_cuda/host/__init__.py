"""The program's Python: debugpy inside it, and its stacks and native frames from outside."""
