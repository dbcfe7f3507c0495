"""The checks that find bugs at run time, a file each."""
