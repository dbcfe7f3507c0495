"""The checks that compute-sanitizer makes, and how it is asked to."""

TOOLS = {"race": ("--tool", "racecheck"), "init": ("--tool", "initcheck")}
