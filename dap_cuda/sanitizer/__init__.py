"""The checks `race` and `init`, which compute-sanitizer makes in a run with no debugger."""
