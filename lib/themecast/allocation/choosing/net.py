"""What a message earns."""

import numpy as np


def net_values(
    value: np.ndarray, reward: np.ndarray, cost: np.ndarray, base: np.ndarray, added: np.ndarray
) -> np.ndarray:
    """What messages add, less their cost and their rewards, which sure things collect too.

    Args:
        value: What a conversion earns before its reward. All arguments broadcast together.
        base: The chance of converting without the message.
        added: What the message adds to that chance.
    """
    earned = added * (value - reward) - cost
    return earned - base * reward if reward.any() else earned
