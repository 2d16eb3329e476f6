"""Two logs from the Open Bandit Dataset, and Open Bandit Pipeline's estimates for them.

OBP needs Python 3.10 or older, so it runs in an environment of its own, with `obp` and `pyarrow`:

    python tests/causal/open_bandit.py open_bandit.parquet > tests/causal/open_bandit.json
"""

import json
import sys

import numpy as np
import pandas as pd

ITEMS, POSITIONS, CLIP = 80, 3, 2.0
TARGETS = {"random": "thompson", "thompson": "random"}


def arrays(path, logger):
    """The logger's rows; and by item and position, the other policy's shares and click rates."""
    data = pd.read_parquet(path)
    data["position"] -= data["position"].min()
    other = data[data["policy"] == TARGETS[logger]]
    shown, clicks = np.zeros((2, ITEMS, POSITIONS))
    np.add.at(shown, (other["item_id"], other["position"]), 1)
    np.add.at(clicks, (other["item_id"], other["position"]), other["click"])
    return data[data["policy"] == logger], shown / shown.sum(axis=0), (clicks + 0.4) / (shown + 100)


def plain_log(path, logger):
    rows, target, rates = arrays(path, logger)
    cells = rows["item_id"], rows["position"]
    columns = {
        "reward": rows["click"],
        "propensity": rows["propensity_score"],
        "target_probability": target[cells],
        "predicted_reward": rates[cells],
        "target_predicted_reward": (target * rates).sum(axis=0)[rows["position"]],
    }
    return pd.DataFrame(columns)


def by_obp(path, logger):
    from obp import ope

    rows, target, rates = arrays(path, logger)
    inputs = {
        "reward": rows["click"].to_numpy(),
        "action": rows["item_id"].to_numpy(),
        "position": rows["position"].to_numpy(),
        "pscore": rows["propensity_score"].to_numpy(),
        "action_dist": np.tile(target, (len(rows), 1, 1)),
        "estimated_rewards_by_reg_model": np.tile(rates, (len(rows), 1, 1)),
    }
    estimators = {
        "ips": ope.InverseProbabilityWeighting(),
        "clipped_ips": ope.InverseProbabilityWeighting(lambda_=CLIP),
        "snips": ope.SelfNormalizedInverseProbabilityWeighting(),
        "dm": ope.DirectMethod(),
        "dr": ope.DoublyRobust(),
    }
    return {name: each.estimate_policy_value(**inputs) for name, each in estimators.items()}


if __name__ == "__main__":
    print(json.dumps({logger: by_obp(sys.argv[1], logger) for logger in TARGETS}, indent=2))
