"""When to ask SLURM about the run's jobs. Sites forbid asking every few seconds."""

from dataclasses import dataclass

MAX_GAP_SECONDS = 30
CALM_SECONDS = 60  # a request that follows another within this time goes on with its back-off


@dataclass
class Schedule:
    """When to ask next: every 30 s, or after an event at gaps that double from a second or two."""

    due_at: float
    gap: float = MAX_GAP_SECONDS
    hurried_at: float | None = None

    def take(self, now: float) -> bool:
        """Whether to ask now."""
        if now < self.due_at:
            return False
        self.gap = min(2 * self.gap, MAX_GAP_SECONDS)
        self.due_at = now + self.gap
        return True

    def note_submission(self, now: float) -> None:
        self._restart(now, gap=2)

    def note_ending(self) -> None:
        """Ends the present hurry, as its cause is now known. The next one starts afresh."""
        self.hurried_at = None

    def hurry(self, now: float) -> None:
        if self.hurried_at is None or now - self.hurried_at > CALM_SECONDS:
            self._restart(now, gap=0.5)
        self.hurried_at = now

    def _restart(self, now: float, gap: float) -> None:
        self.gap, self.due_at = min(self.gap, gap), min(self.due_at, now + gap)
