"""Workers in SLURM jobs: asking for them, watching them, and leaving nothing behind."""
