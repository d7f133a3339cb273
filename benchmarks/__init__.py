"""The timing report. Run `python benchmarks/report.py --help`."""
