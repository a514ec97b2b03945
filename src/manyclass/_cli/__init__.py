"""The command line: parse, call one workflow, print, and choose the exit code."""
