"""A Jordan net errs where the level changes, and its output feedback cannot tell two sines apart.

On the levels it does no better than the best predictor without memory, whose MSE is 0.0228."""

from sequence_tasks import SEEDS, STATIC, draw, on_levels, on_sines

import nncontrol as nc
import plants

rows = []
for seed in SEEDS:
    net = nc.Jordan(1, 1, mu=0.5, train_mu=False, seed=seed)
    predictor, mse, ratio = on_levels(net, STATIC, seed)
    classifier, accuracy = on_sines(net, STATIC, seed)
    rows.append((mse, ratio, accuracy))
    print(
        f"levels: MSE {mse:.4f}, {ratio:.0f} times larger at changes; sines: {accuracy:.0%} right"
    )
draw(("levels", predictor, plants.levels), ("two sines", classifier, plants.two_sines))
