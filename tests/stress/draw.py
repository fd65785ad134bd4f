"""The random choices of one seed."""

import numpy as np


class Draw:
    """Within `with`, a failure gets a note of what was picked."""

    def __init__(self, seed):
        self.rng, self.picked = np.random.default_rng(seed), [f"seed {seed}"]

    def chance(self, probability, name):
        is_picked = self.rng.random() < probability
        self.picked += [name] * is_picked
        return is_picked

    def one_of(self, *options):
        return options[int(self.rng.random() * len(options))]

    def weighted(self, probabilities):
        return str(self.rng.choice(list(probabilities), p=list(probabilities.values())))

    def between(self, least, most):
        """An integer whose logarithm is uniform."""
        return round(least * (most / least) ** self.rng.random())

    def __enter__(self):
        return self

    def __exit__(self, kind, error, traceback):
        if error is not None:
            error.add_note(", ".join(self.picked))
