"""The errors that bad input raises."""


class InputError(ValueError):
    """Something that the user can mend. The message names the cause and the remedy."""


class DataError(InputError):
    """Labels, scores, weights or costs that cannot be used."""


class TechniqueError(InputError):
    """A phrase or a function that is not a technique."""
