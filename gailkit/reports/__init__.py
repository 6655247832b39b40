"""Reports: assess each run, compare those with the same settings, and write one file."""
