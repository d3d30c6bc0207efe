"""The marks that tell simulated rooms from real scans."""

GENERATED_MARKER_FILE = "GENERATED.txt"
"""The name of the file that marks a folder of simulated rooms."""

GENERATED_NOTE = "These rooms and sentences are generated. They are not ScanNet or ScanRefer."
"""The note that marks a database of simulated rooms. Stores hold it, so it must never change."""
