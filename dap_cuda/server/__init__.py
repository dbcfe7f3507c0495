"""Transports, the request queue and event order."""
