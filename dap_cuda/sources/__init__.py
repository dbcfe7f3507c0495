"""Maps between compiled text and the files people wrote. No I/O."""
