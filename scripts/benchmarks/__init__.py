"""Time every command and public function: `python -m scripts.benchmarks --help`."""
