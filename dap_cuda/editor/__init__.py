"""The DAP client, as a debug session sees it: events, output, progress and handles."""
