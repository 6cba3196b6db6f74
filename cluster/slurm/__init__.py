"""Workers in SLURM jobs: asking for them, watching them, and leaving nothing behind."""

from pathlib import Path

LAUNCHER = Path(__file__).parents[2] / "slurm" / "launch.sh"
