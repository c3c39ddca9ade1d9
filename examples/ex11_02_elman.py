"""An Elman net matches Jordan's on the levels, and its hidden feedback tells the two sines apart."""

from sequence_tasks import SEEDS, STATIC, draw, on_levels, on_sines

import nncontrol as nc
import plants

rows = []
for seed in SEEDS:
    net = nc.Elman(1, 1, mu=0.5, train_mu=False, seed=seed)
    predictor, mse, ratio = on_levels(net, STATIC, seed)
    classifier, accuracy = on_sines(net, STATIC, seed)
    rows.append((mse, ratio, accuracy))
    print(
        f"levels: MSE {mse:.4f}, {ratio:.0f} times larger at changes; sines: {accuracy:.0%} right"
    )
draw(("levels", predictor, plants.levels), ("two sines", classifier, plants.two_sines))
